//! The async runtime that a command gets.

use futures::FutureExt;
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
        if self == Self::Editing {
            let _context = runtime.enter();
            let signal = stop_signal()?;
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

    fn builder(self) -> Builder {
        let max_threads = match self {
            Self::Plain => return Builder::new_current_thread(),
            Self::Editing => 1,
            Self::Server { max_threads } => max_threads,
        };
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let mut builder = Builder::new_multi_thread();
        builder.worker_threads(cores.min(max_threads));
        builder
    }
}
