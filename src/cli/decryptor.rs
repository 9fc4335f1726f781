use std::time::Duration;

use super::args::keys::PrefixArgs;
use super::args::legacy::LegacyArgs;
use super::args::parse;
use super::args::server::{ApiArgs, Role, ServerArgs};
use crate::api::decryptor::Decryptor;
use crate::api::token_cache::TokenCache;
use crate::cluster::Cluster;
use crate::runtime::until;
use crate::util::command::CommandError;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  kamus decryptor --key file:kamus.key --token-audience kamus")]
pub struct Args {
    #[command(flatten)]
    server: ServerArgs,
    #[command(flatten)]
    legacy: LegacyArgs,

    #[command(flatten)]
    prefixes: PrefixArgs,
    #[command(flatten)]
    api: ApiArgs,
    /// Accept only tokens for this audience. A token for the API server then opens nothing
    #[arg(long, value_name = "AUDIENCE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    token_audience: Option<String>,
    /// Remember an accepted token for this long, up to 10s. With 0s, each request has a TokenReview
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = parse::token_lifetime)]
    token_cache: Duration,
}

impl Args {
    pub async fn run(self) -> Result<(), CommandError> {
        let settings = self.token_audience.as_ref().map(|audience| format!("audience={audience}"));
        let server = self
            .server
            .start("decryptor", settings, Role::Decrypt(&self.legacy, &self.prefixes))
            .await?;
        let cluster = Cluster::connect()?;
        let decryptor = Decryptor::new(
            server.cipher.clone(),
            cluster,
            self.token_audience,
            TokenCache::new(self.token_cache),
            self.api.limits(&server),
            &server.health,
            server.metrics.clone(),
        );
        let routes = decryptor.routes();
        let stop = server.stop.clone();
        let work = until(stop, decryptor.monitor());
        server.run(routes, self.api.tls()?, work).await
    }
}
