//! Many calls or files, a few at a time.

use futures::future::BoxFuture;
use futures::{FutureExt, StreamExt, stream};
use rayon::prelude::*;
use rayon::{ThreadPoolBuildError, ThreadPoolBuilder};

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

/// Runs `work` on `threads_per_core` threads for each core, and gives `each` the results in order.
/// Only one batch of results is held at a time.
pub fn for_each_in_order<T: Sync, R: Send, E: From<ThreadPoolBuildError>>(
    items: &[T],
    threads_per_core: usize,
    work: impl Fn(&T) -> R + Sync,
    mut each: impl FnMut(&T, R) -> Result<(), E>,
) -> Result<(), E> {
    const BATCH: usize = 256;
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = (cores * threads_per_core).min(BATCH / 4).min(items.len()).max(1);
    let pool = ThreadPoolBuilder::new().num_threads(threads).build()?;
    for batch in items.chunks(BATCH) {
        let results: Vec<R> =
            pool.install(|| batch.par_iter().with_max_len(1).map(&work).collect());
        batch.iter().zip(results).try_for_each(|(item, result)| each(item, result))?;
    }
    Ok(())
}
