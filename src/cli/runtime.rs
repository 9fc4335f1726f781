//! The async runtime that a command gets.

use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::runtime::Builder;

use crate::api::lifecycle::stop_signal;
use crate::files::atomic;
use crate::util::command::CommandError;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Runtime {
    /// On the main thread.
    Plain,
    /// With a thread that hears Ctrl-C and SIGTERM, so that they leave no draft behind.
    Editing,
    /// Like `Editing`, but a terminal's Ctrl-C is the editor's. Emacs sends it for each Ctrl-G.
    BesideAnEditor,
    /// Each thread costs memory, and a large node has far more cores than a server can use.
    Server { max_threads: usize },
}

impl Runtime {
    pub fn editing_if(edits_a_file: bool) -> Self {
        if edits_a_file { Self::Editing } else { Self::Plain }
    }

    /// The future is made in here, and never inlined, so that no command pays for another's size.
    /// The largest takes 200 kB.
    #[inline(never)]
    pub fn run<F: Future<Output = Result<(), CommandError>>>(
        self,
        command: impl FnOnce() -> F,
    ) -> Result<(), CommandError> {
        let runtime = self.builder().enable_all().build()?;
        if matches!(self, Self::Editing | Self::BesideAnEditor) {
            let _context = runtime.enter();
            let signal = self.stop_signal()?;
            runtime.spawn(async {
                signal.await;
                atomic::exit_between_drafts(130)
            });
        }
        let result = runtime.block_on(command().boxed_local());
        // Don't wait for a DNS lookup that a deadline has given up on.
        runtime.shutdown_background();
        result
    }

    fn stop_signal(self) -> std::io::Result<BoxFuture<'static, ()>> {
        #[cfg(unix)]
        if self == Self::BesideAnEditor && std::io::IsTerminal::is_terminal(&std::io::stdin()) {
            use tokio::signal::unix::{SignalKind, signal};

            // Once heard, a signal no longer ends the process.
            drop(signal(SignalKind::interrupt())?);
            let mut terminate = signal(SignalKind::terminate())?;
            return Ok(async move { terminate.recv().await.unwrap_or_default() }.boxed());
        }
        Ok(stop_signal()?.map(drop).boxed())
    }

    fn builder(self) -> Builder {
        let max_threads = match self {
            Self::Plain => return Builder::new_current_thread(),
            Self::Editing | Self::BesideAnEditor => 1,
            Self::Server { max_threads } => max_threads,
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(cores.min(max_threads));
        builder
    }
}
