"""A run that goes on after its change, to what comes later in the life of a mesh."""

import json

from faults import edits
from faults.run import Run
from harness import specs
from harness.api import expect, path_of

# Stands for a cluster of the run itself, which spares an API server.
_EXTERNAL = specs.document("Cluster", "registered", {"external": {"secretRef": "registered"}})


class AgeingRun(Run):
    @property
    def objects(self):
        return [_EXTERNAL, *self.first]

    def changes(self):
        return super().changes() | {"upgrade": self._upgrade, "rotate": self._rotate}

    def _upgrade(self):
        cluster, *_ = self.cloud.clusters()
        kubeconfig = self.cloud.control("GET", f"/kube/clusters/{cluster['id']}/kubeconfig")
        expect(self.api.put("/v1/secrets/registered", json={"value": json.dumps(kubeconfig)}), 200)
        self.apply([_EXTERNAL, *edits.upgraded(self.second)])

    def _rotate(self):
        for mesh in self.meshes:
            expect(self.api.post(f"{path_of(mesh)}/rotate", json={"target": "root"}), 202)
