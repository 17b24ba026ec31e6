//! The flags and variables of `meshwright serve`.

use std::path::PathBuf;

use meshwright_core::settings::Settings;
use secrecy::SecretString;

const SECRETS_HELP: &str = "\
Secrets go in variables or files, because every user of the machine can read arguments:
  MESHWRIGHT_ADMIN_TOKEN     The admin's bearer token
  MESHWRIGHT_ENCRYPTION_KEY  32 bytes in base64, the same for every replica. Of several, the first encrypts

RUST_LOG sets what is logged [default: warn,meshwright=info,kube_client=off]";

#[derive(clap::Args)]
#[command(after_help = SECRETS_HELP)]
pub struct Options {
    /// What this replica does
    #[arg(long, env = "MESHWRIGHT_ROLE", value_enum, default_value_t = Role::All)]
    pub role: Role,

    /// The address and port to listen on
    #[arg(long, env = "MESHWRIGHT_LISTEN", value_name = "ADDR", default_value = "127.0.0.1:8080")]
    pub listen: String,

    /// A PEM file with the certificate chain to serve HTTPS with. It is read again when it changes
    #[arg(long, env = "MESHWRIGHT_TLS_CERT", value_name = "FILE", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,

    /// A PEM file with the certificate's private key
    #[arg(long, env = "MESHWRIGHT_TLS_KEY", value_name = "FILE", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,

    /// PostgreSQL's URL. Use the variable if it holds a password [default: a private PostgreSQL]
    #[arg(long, env = "DATABASE_URL", value_name = "URL", hide_env_values = true)]
    pub database_url: Option<SecretString>,

    /// The size of the connection pool. Six more connections serve the queue of steps, notifications and /readyz
    // With those six, the default fits PgBouncer's default pool of 20.
    #[arg(long, env = "MESHWRIGHT_DATABASE_CONNECTIONS", value_name = "N", default_value_t = 14)]
    #[arg(value_parser = clap::value_parser!(u32).range(2..))]
    pub database_connections: u32,

    /// A file that holds the admin token [default: DATA_DIR/admin-token, made at the first start]
    #[arg(long, env = "MESHWRIGHT_ADMIN_TOKEN_FILE", value_name = "FILE")]
    pub admin_token_file: Option<PathBuf>,

    /// A file that holds the encryption key [default: DATA_DIR/encryption-key, made at the first start]
    #[arg(long, env = "MESHWRIGHT_ENCRYPTION_KEY_FILE", value_name = "FILE")]
    pub encryption_key_file: Option<PathBuf>,

    /// The form of the log on standard error
    #[arg(long, env = "MESHWRIGHT_LOG_FORMAT", value_enum, default_value_t = LogFormat::Text)]
    pub log_format: LogFormat,

    #[command(flatten)]
    pub settings: Settings,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Role {
    /// Answer requests and run jobs
    All,
    /// Answer requests only
    Api,
    /// Run jobs, and serve only /healthz, /readyz and /metrics
    Worker,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}
