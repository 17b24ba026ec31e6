// Judges entities with Backstage's own packages, and prints them. A fault ends it with an error.
//   node backstage.mjs MODULES template < JSON
//   node backstage.mjs MODULES catalog URL < TOKEN     (read through the example's entity provider)

import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

import { MeshwrightEntityProvider } from "../../examples/portal-and-ci/MeshwrightEntityProvider.ts";

const [modules, mode, url] = process.argv.slice(2);
const require = createRequire(`${modules}/`);
const model = require("@backstage/catalog-model");
const input = readFileSync(0, "utf8");

// What a catalog enforces unless told otherwise.
const policy = model.EntityPolicies.allOf([
  new model.DefaultNamespaceEntityPolicy(),
  new model.SchemaValidEntityPolicy(),
  new model.NoForeignRootFieldsEntityPolicy(),
  new model.FieldFormatEntityPolicy(),
]);

let entities, validator;
if (mode === "template") {
  [entities, validator] = [[JSON.parse(input)], require("@backstage/plugin-scaffolder-common").templateEntityV1beta3Validator];
} else {
  validator = model.resourceEntityV1alpha1Validator;
  const provider = new MeshwrightEntityProvider({ url, token: input, runner: { run: ({ fn }) => fn() } });
  await provider.connect({ applyMutation: (change) => (entities = change.entities.map(({ entity }) => entity)) });
}

const byReference = {};
for (const entity of entities) {
  if (!(await validator.check(await policy.enforce(entity)))) throw new Error(`not of the kind expected: ${entity.kind}`);
  [entity.spec.owner, ...(entity.spec.dependsOn ?? [])].forEach((reference) => model.parseEntityRef(reference));
  const reference = model.stringifyEntityRef(entity);
  if (reference in byReference) throw new Error(`${reference} is listed twice`);
  byReference[reference] = entity;
}
console.log(JSON.stringify(byReference));
