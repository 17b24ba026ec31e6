// Keeps Backstage's catalog in step with Meshwright. docs/backstage.md shows how to add it to a backend.
import type { SchedulerServiceTaskRunner } from '@backstage/backend-plugin-api';
import type { Entity } from '@backstage/catalog-model';
import type { EntityProvider, EntityProviderConnection } from '@backstage/plugin-catalog-node';

type Options = { url: string; token: string; runner: SchedulerServiceTaskRunner };

export class MeshwrightEntityProvider implements EntityProvider {
  private readonly options: Options;

  constructor(options: Options) {
    this.options = options;
  }

  getProviderName(): string {
    return 'meshwright';
  }

  async connect(connection: EntityProviderConnection): Promise<void> {
    const fn = async () => {
      // A full mutation removes what has been deleted. A failed read throws first, and removes nothing.
      const entities = (await this.read()).map(entity => ({ entity, locationKey: this.getProviderName() }));
      await connection.applyMutation({ type: 'full', entities });
    };
    await this.options.runner.run({ id: 'meshwright-refresh', fn });
  }

  private async read(): Promise<Entity[]> {
    const route = `${this.options.url}/v1/backstage/catalog`;
    const headers = { Authorization: `Bearer ${this.options.token}` };
    const entities: Entity[] = [];
    let cursor: string | undefined;
    do {
      const response = await fetch(cursor ? `${route}?cursor=${encodeURIComponent(cursor)}` : route, { headers });
      if (!response.ok) {
        throw new Error(`Meshwright answered ${response.status}: ${await response.text()}`);
      }
      const page = (await response.json()) as { items: Entity[]; nextCursor?: string };
      entities.push(...page.items);
      cursor = page.nextCursor;
    } while (cursor);

    for (const { metadata } of entities) {
      metadata.annotations = {
        ...metadata.annotations,
        'backstage.io/managed-by-location': `url:${route}`,
        'backstage.io/managed-by-origin-location': `url:${route}`,
      };
    }
    return entities;
  }
}
