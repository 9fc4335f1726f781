//! Calls the decryptor, and retries while it is down.

use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep_until};

use super::folders::Mounted;
use crate::api::client::{Client, ClientError};
use crate::types::secret::Plaintext;
use crate::util::backoff::Backoff;
use crate::util::command::{CommandError, Console};

const PARALLEL_REQUESTS: usize = 8;
const RETRY: Backoff = Backoff::new(Duration::from_millis(500), Duration::from_secs(5));

/// Decrypts all values. The error lists every key that failed.
pub async fn all<'a>(
    client: &Client,
    mounted: &'a Mounted,
    retry_for: Duration,
    console: &dyn Console,
) -> Result<Vec<(&'a str, Plaintext)>, CommandError> {
    let deadline = Instant::now() + retry_for;
    let attempts = mounted.values.iter().map(async |(key, ciphertext)| {
        (key.as_str(), decrypt_with_retries(client, key, ciphertext, deadline, console).await)
    });
    let mut results = stream::iter(attempts).buffered(PARALLEL_REQUESTS);
    let mut values = Vec::new();
    let mut failures = Vec::new();
    while let Some((key, result)) = results.next().await {
        match result {
            Ok(value) => values.push((key, value)),
            Err(error) => {
                failures.push(format!("cannot decrypt {key:?}: {error}"));
                if error.is_outage() {
                    break;
                }
            }
        }
    }
    CommandError::unless_empty(failures).map(|()| values)
}

async fn decrypt_with_retries(
    client: &Client,
    key: &str,
    ciphertext: &str,
    deadline: Instant,
    console: &dyn Console,
) -> Result<Plaintext, ClientError> {
    let mut failures = 0;
    loop {
        match client.decrypt(ciphertext).await {
            Err(error) if error.is_outage() && Instant::now() < deadline => {
                if failures == 0 {
                    console.warn(&format!("retrying {key:?}: {error}"));
                }
                let wait = RETRY.delay(failures).max(error.retry_after().unwrap_or_default());
                sleep_until(deadline.min(Instant::now() + wait)).await;
                failures += 1;
            }
            result => return result,
        }
    }
}
