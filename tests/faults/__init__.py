"""Faults, written once for every kind of resource. docs/reliability.md says what they show.

To see that the check for duplicates can fail, put this at the top of `look_and_act` in crates/engine/src/converge.rs:

    if self.cx.entry().intent.as_ref().is_some_and(|it| it.operation == Operation::Create && !it.answered) {
        return self.act(Mutation::Create).await;
    }

`./dev soak eks-full --fault lost-replies` then fails, naming a second VPC, internet gateway, address and key.
"""
