//! Reading a stack: its state, its template and why it failed.

use std::collections::BTreeMap;

use aws_sdk_cloudformation::Client;
use aws_sdk_cloudformation::types::{Stack, StackEvent, StackResourceSummary, StackStatus};
use meshwright_provider::{Class, ProviderError, Result};
use serde_json::Value;

use crate::error::{Answer, Classify};
use crate::owned;
use crate::paging::all;

const STACK_TYPE: &str = "AWS::CloudFormation::Stack";

/// The stack states, by what can be done in them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Creating,
    /// At rest, and open to updates.
    Settled,
    /// At rest after an update that failed, and open to updates.
    RolledBack,
    Updating,
    RollingBack,
    /// An update failed and is not rolled back. That can be made up for, or the stack deleted.
    Stuck,
    /// It can only be deleted.
    Failed,
    /// CloudFormation is at work and needs nothing from us.
    Busy,
    Gone,
}

impl Phase {
    pub fn of(stack: &Stack) -> Self {
        use StackStatus as S;
        match stack.stack_status() {
            Some(S::CreateInProgress) => Self::Creating,
            Some(S::CreateComplete | S::UpdateComplete | S::ImportComplete | S::ImportRollbackComplete) => {
                Self::Settled
            }
            Some(S::UpdateRollbackComplete) => Self::RolledBack,
            Some(S::UpdateInProgress) => Self::Updating,
            Some(S::UpdateRollbackInProgress) => Self::RollingBack,
            Some(S::UpdateRollbackFailed | S::UpdateFailed) => Self::Stuck,
            Some(
                S::CreateFailed | S::RollbackComplete | S::RollbackFailed | S::DeleteFailed | S::ImportRollbackFailed,
            ) => Self::Failed,
            Some(S::DeleteComplete) => Self::Gone,
            // CloudFormation names every state that ends by itself alike, so any other that it adds is one of rest.
            Some(status) if !status.as_str().ends_with("_IN_PROGRESS") => Self::Settled,
            _ => Self::Busy,
        }
    }
}

/// CloudFormation has one code for most refusals, so only the text tells them apart.
pub fn unless_told<T>(answer: Result<T, impl Classify>, text: &str) -> Result<Option<T>> {
    match answer.classified() {
        Err(failure) if failure.class == Class::Fatal && failure.message.contains(text) => Ok(None),
        other => other.map(Some),
    }
}

pub async fn describe(client: &Client, name: &str) -> Result<Option<Stack>> {
    let found = unless_told(client.describe_stacks().stack_name(name).send().await, "does not exist")?;
    Ok(found.and_then(|answer| answer.stacks?.pop()).filter(|stack| Phase::of(stack) != Phase::Gone))
}

pub fn situation(stack: &Stack) -> String {
    format!("stack {} is {}", owned(stack.stack_name()), owned(stack.stack_status().map(StackStatus::as_str)))
}

/// Null for a template that someone replaced with YAML, which then differs from ours.
pub async fn template(client: &Client, stack: &Stack) -> Result<Value> {
    let answer = client.get_template().set_stack_name(stack.stack_id.clone()).send().await.classified()?;
    Ok(serde_json::from_str(answer.template_body().unwrap_or_default()).unwrap_or_default())
}

/// Its resources, by logical id.
pub async fn members(client: &Client, stack: &Stack) -> Result<BTreeMap<String, StackResourceSummary>> {
    let call = client.list_stack_resources().set_stack_name(stack.stack_id.clone());
    let listed = all!(call).await.classified()?;
    Ok(listed.into_iter().map(|member| (owned(member.logical_resource_id()), member)).collect())
}

/// The event that made the stack's latest operation fail. Those after it are only its consequences.
pub async fn first_failure(client: &Client, stack: &Stack) -> Result<Option<StackEvent>> {
    let call = client.describe_stack_events().set_stack_name(stack.stack_id.clone());
    let mut newest_first = call.into_paginator().items().send();
    let mut first = None;
    while let Some(event) = newest_first.try_next().await.classified()? {
        let status = event.resource_status().map_or("", |status| status.as_str());
        let starts = matches!(status, "CREATE_IN_PROGRESS" | "UPDATE_IN_PROGRESS" | "DELETE_IN_PROGRESS");
        if event.resource_type() == Some(STACK_TYPE) && starts {
            break;
        }
        if status.ends_with("_FAILED") {
            first = Some(event);
        }
    }
    Ok(first)
}

pub fn failure(stack: &Stack, event: Option<&StackEvent>) -> ProviderError {
    let cause = event.map_or_else(
        || owned(stack.stack_status_reason()),
        |event| {
            let status = owned(event.resource_status().map(|status| status.as_str()));
            format!("{} was {status}: {}", owned(event.logical_resource_id()), owned(event.resource_status_reason()))
        },
    );
    ProviderError::blocked("StackFailed", format!("{}; {cause}", situation(stack)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_states_that_end_by_themselves_are_waited_for() {
        for &status in StackStatus::values().iter().chain(&["FUTURE_COMPLETE", "FUTURE_IN_PROGRESS"]) {
            let phase = Phase::of(&Stack::builder().stack_status(status.into()).build());
            let waits = matches!(phase, Phase::Creating | Phase::Updating | Phase::RollingBack | Phase::Busy);
            assert_eq!(waits, status.ends_with("_IN_PROGRESS"), "{status}");
        }
    }
}
