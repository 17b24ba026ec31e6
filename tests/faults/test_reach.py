"""Every kind of resource, with each operation that it has, is in a fault run of `./dev test`, or is named here.

When this fails for a new kind, bring it into an example or into `edits.py`.
"""

from faults import reach

# Those that the other tests of this directory put through a fault that strikes every mutating call.
SPECS = ("gke-private", "eks-full", "eks-self-managed", "neglected")

# A kind alone stands for all of its operations. docs/reliability.md has this list in words.
UNREACHED = {
    "aws/kms-alias update": "only after someone points the alias at another key",
    "aws/revived-log-group delete": "only if EKS writes a log line after its cluster is gone",
    "gcp/existing-subnet": "reads only, and needs a network that is not ours",
    "istio/traffic-probe": "the sandbox runs no container, so a probe never ends",
    "kube/external-cluster": "reads only, and needs a cluster outside the clouds",
    "kube/restart": "needs a cluster that has nothing but Fargate",
    "milestone": "calls nothing, and needs a rotation of the root CA",
    "upgrade/standby": "reads only, and needs an upgrade of a cluster together with its mesh",
}


def test_every_kind_and_operation_is_reached(baseline_of):
    implemented = reach.implemented()
    reached = {each for spec in SPECS for each in baseline_of(spec).reached}
    assert reach.kinds(reached) <= reach.kinds(implemented), "a kind was not found in the source"

    missed = implemented - reached
    unexplained = {each for each in missed if not {each, *reach.kinds([each])} & UNREACHED.keys()}
    assert not unexplained, f"no fault run reaches {sorted(unexplained)}"
    outdated = UNREACHED.keys() - missed - reach.kinds(missed)
    assert not outdated, f"no longer unreached: {sorted(outdated)}"
