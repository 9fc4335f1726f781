//! Many calls, a few at a time.

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};

/// Runs `width` futures at a time, and returns the results in order. Each future is created only
/// when it starts, since thousands of waiting futures would take megabytes. A slow future doesn't
/// block the others.
pub fn parallel<'a, F>(
    width: usize,
    futures: impl Iterator<Item = F> + Send + 'a,
) -> BoxFuture<'a, Vec<F::Output>>
where
    F: Future<Output: Send> + Send + 'a,
{
    let numbered =
        futures.enumerate().map(|(number, future)| future.map(move |output| (number, output)));
    let in_order = |mut all: Vec<(usize, F::Output)>| {
        all.sort_unstable_by_key(|(number, _)| *number);
        all.into_iter().map(|(_, output)| output).collect()
    };
    stream::iter(numbered).buffer_unordered(width).collect().map(in_order).boxed()
}
