//! The one place that every AWS call passes through.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_smithy_runtime_api::box_error::BoxError;
use aws_smithy_runtime_api::client::interceptors::Intercept;
use aws_smithy_runtime_api::client::interceptors::context::{
    BeforeSerializationInterceptorContextRef, FinalizerInterceptorContextRef,
};
use aws_smithy_runtime_api::client::orchestrator::Metadata;
use aws_smithy_runtime_api::client::runtime_components::RuntimeComponents;
use aws_smithy_types::config_bag::ConfigBag;
use meshwright_runtime::metrics;
use meshwright_runtime::metrics::CallResult;
use meshwright_spec::Cloud;

use crate::{Scope, error};

#[derive(Debug)]
pub struct EveryCall {
    scope: Scope,
    /// Tells the session that its credentials have run out.
    lacks_credentials: Arc<AtomicBool>,
}

impl EveryCall {
    pub fn new(scope: &Scope, lacks_credentials: &Arc<AtomicBool>) -> Self {
        Self { scope: scope.clone(), lacks_credentials: Arc::clone(lacks_credentials) }
    }
}

fn is_read(call: &Metadata) -> bool {
    ["Describe", "Get", "List", "Simulate"].iter().any(|verb| call.name().starts_with(verb))
}

impl Intercept for EveryCall {
    fn name(&self) -> &'static str {
        "EveryCall"
    }

    /// One look at a resource takes several reads, so a read gets a few quick retries. A mutation gets none:
    /// only the engine may repeat it, after it has looked.
    fn read_before_serialization(
        &self,
        _: &BeforeSerializationInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if config.load::<Metadata>().is_some_and(is_read) {
            let retries = RetryConfig::standard()
                .with_max_attempts(3)
                .with_initial_backoff(Duration::from_millis(100))
                .with_max_backoff(Duration::from_millis(400));
            config.interceptor_state().store_put(retries);
        }
        Ok(())
    }

    fn read_after_attempt(
        &self,
        context: &FinalizerInterceptorContextRef<'_>,
        _: &RuntimeComponents,
        config: &mut ConfigBag,
    ) -> Result<(), BoxError> {
        if let Some(Err(failure)) = context.output_or_error()
            && error::lacked_credentials(failure, context.response())
        {
            self.lacks_credentials.store(true, Ordering::Relaxed);
        }
        if let Some(call) = config.load::<Metadata>() {
            let status = context.response().map(|response| response.status().as_u16());
            let operation = format!("{}:{}", call.service().to_lowercase().replace(' ', ""), call.name());
            let result = CallResult::of(status, context.response().is_some_and(error::is_throttled));
            metrics::cloud_called(Cloud::Aws, operation, result);
            tracing::debug!(
                account = self.scope.account,
                region = self.scope.region,
                service = call.service(),
                operation = call.name(),
                status,
                "called AWS"
            );
        }
        Ok(())
    }
}
