//! The SDK clients of each account and region, made once and shared.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{AppName, BehaviorVersion, Region, SdkConfig};
use tokio::sync::OnceCell;

use super::interceptor::EveryCall;
use super::token::Signer;
use super::{Scope, transport};
use crate::provider::budget::Budget;
use crate::provider::{Context, Failure, Result};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Well below the default settle time, so that a call that we gave up on has landed before we believe "absent".
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Clients {
    budget: Budget,
    sessions: Mutex<HashMap<Scope, Arc<OnceCell<Arc<Session>>>>>,
}

impl Clients {
    pub fn new(budget: Budget) -> Self {
        Self { budget, sessions: Mutex::default() }
    }

    pub(super) async fn session(&self, scope: &Scope) -> Result<Arc<Session>> {
        if scope.account != Scope::DEFAULT_ACCOUNT {
            let message = format!("the service has no AWS account named {}", scope.account);
            return Err(Failure::blocked("UnknownAccount", message));
        }
        self.budget.admit(&place(scope))?;
        let cell =
            self.sessions.lock().unwrap_or_else(PoisonError::into_inner).entry(scope.clone()).or_default().clone();
        Ok(cell
            .get_or_init(|| async { Arc::new(Session::new(scope, &load_config(scope).await, &self.budget)) })
            .await
            .clone())
    }
}

fn place(scope: &Scope) -> String {
    format!("AWS account {} in {}", scope.account, scope.region)
}

async fn load_config(scope: &Scope) -> SdkConfig {
    let timeouts = TimeoutConfig::builder().connect_timeout(CONNECT_TIMEOUT).operation_attempt_timeout(ATTEMPT_TIMEOUT);
    aws_config::defaults(BehaviorVersion::latest())
        .region(Region::new(scope.region.clone()))
        .app_name(AppName::new(env!("CARGO_PKG_NAME")).expect("the package's name is a legal app name"))
        // `EveryCall` turns retries on again for reads.
        .retry_config(RetryConfig::disabled())
        .timeout_config(timeouts.build())
        .load()
        .await
}

/// Declares the services: a client of each in [`Session`], and a method on [`Scope`] that hands it out.
macro_rules! services {
    ($($name:ident: $sdk:ident),* $(,)?) => {
        pub(super) struct Session {
            pub signer: Signer,
            $(pub $name: $sdk::Client),*
        }

        impl Session {
            fn new(scope: &Scope, config: &SdkConfig, budget: &Budget) -> Self {
                let http = transport::client(config, budget, place(scope));
                Self {
                    signer: Signer::new(config.credentials_provider()),
                    $($name: $sdk::Client::from_conf(
                        $sdk::config::Builder::from(config)
                            .http_client(http.clone())
                            .interceptor(EveryCall::new(scope))
                            .build(),
                    )),*
                }
            }
        }

        impl Scope {
            $(pub(super) async fn $name(&self, cx: &Context) -> Result<$sdk::Client> {
                Ok(cx.services.aws.session(self).await?.$name.clone())
            })*
        }
    };
}

services! {
    autoscaling: aws_sdk_autoscaling,
    classic_elb: aws_sdk_elasticloadbalancing,
    cloudformation: aws_sdk_cloudformation,
    cloudwatch: aws_sdk_cloudwatch,
    ec2: aws_sdk_ec2,
    eks: aws_sdk_eks,
    elb: aws_sdk_elasticloadbalancingv2,
    iam: aws_sdk_iam,
    kms: aws_sdk_kms,
    logs: aws_sdk_cloudwatchlogs,
    ssm: aws_sdk_ssm,
}
