//! The SDK's HTTP client, behind the rate budget. An interceptor would not do, as it cannot wait.

use aws_smithy_http_client::Connector;
use aws_smithy_http_client::proxy::ProxyConfig;
use aws_smithy_http_client::tls::Provider;
use aws_smithy_http_client::tls::rustls_provider::CryptoMode;
use aws_smithy_runtime_api::client::http::{
    HttpConnector, HttpConnectorFuture, HttpConnectorSettings, SharedHttpClient, SharedHttpConnector, http_client_fn,
};
use aws_smithy_runtime_api::client::orchestrator::HttpRequest;
use aws_types::SdkConfig;
use meshwright_provider::budget::Budget;

#[derive(Clone, Debug)]
struct Paced {
    connector: SharedHttpConnector,
    budget: Budget,
    place: String,
}

impl HttpConnector for Paced {
    fn call(&self, request: HttpRequest) -> HttpConnectorFuture {
        let Self { connector, budget, place } = self.clone();
        HttpConnectorFuture::new(async move {
            budget.spend(&place).await;
            connector.call(request).await
        })
    }
}

/// One pool of connections for all the services of `place`.
pub fn client(config: &SdkConfig, budget: &Budget, place: String) -> SharedHttpClient {
    let mut settings = HttpConnectorSettings::builder();
    settings.set_connect_timeout(config.timeout_config().and_then(|timeouts| timeouts.connect_timeout()));
    let mut builder = Connector::builder()
        .tls_provider(Provider::Rustls(CryptoMode::AwsLc))
        .proxy_config(ProxyConfig::from_env())
        .connector_settings(settings.build());
    builder.set_sleep_impl(config.sleep_impl());
    let connector = SharedHttpConnector::new(builder.build());
    let paced = SharedHttpConnector::new(Paced { connector, budget: budget.clone(), place });
    http_client_fn(move |_, _| paced.clone())
}
