use clap::CommandFactory;
use clap_complete::Shell;

use super::terminal::print;
use crate::util::command::CommandError;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  source <(kamus completions bash)")]
pub struct Args {
    shell: Shell,
}

impl Args {
    pub fn run(self) -> Result<(), CommandError> {
        // Into memory first, because the generator panics on a closed pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut super::Cli::command(), "kamus", &mut script);
        print(&script)
    }
}
