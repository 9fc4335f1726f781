//! The user's editor, on a buffer that nobody else can read and that outlives no run.

use std::ffi::OsStr;
use std::fs::OpenOptions;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use tempfile::TempDir;

use crate::files::scratch;
use crate::util::command::CommandError;
use crate::util::text::printable;

/// Waits for the end of its input, which comes however we end, even by SIGKILL. A dying editor may still
/// write a backup.
const WATCHDOG: &str = r#"
    trap '' HUP INT QUIT TERM
    read -r _
    read -r editor <"$1/pid" && kill "$editor" && { rm -rf -- "$1"; sleep 1; }
    rm -rf -- "$1"
"#;

/// The editor is known to the watchdog before it starts.
const LAUNCHER: &str = r#"command -v "$1" >/dev/null || exit 127; echo $$ >"$0" && exec "$@""#;

/// Vim may be set up to keep swap files, backups, undo files and registers in the home folder.
const VIM_FLAGS: [&str; 5] =
    ["-n", "-i", "NONE", "-c", "setlocal noundofile | set nobackup nowritebackup"];

pub struct Editor {
    words: Vec<String>,
    /// It also takes the editor's own backups.
    folder: TempDir,
    _watchdog: Option<Child>,
}

impl Editor {
    pub fn new() -> Result<Self, CommandError> {
        let chosen = ["VISUAL", "EDITOR"]
            .into_iter()
            .flat_map(std::env::var)
            .find(|it| !it.trim().is_empty());
        let line = chosen.unwrap_or_else(|| if cfg!(windows) { "notepad" } else { "vi" }.into());
        // Unquoted, a path with spaces or backslashes would fall apart.
        let words = if Path::new(&line).is_file() { Some(vec![line]) } else { shlex::split(&line) };
        let mut words = words.filter(|words| !words.is_empty()).ok_or_else(|| {
            CommandError::usage("VISUAL or EDITOR is no command. Check its quotes")
        })?;
        if is_vim(&words[0]) {
            words.splice(1..1, VIM_FLAGS.map(String::from));
        }
        let cannot = |error| {
            CommandError::failed(format!("cannot make a private folder for the editor: {error}"))
        };
        let folder = scratch::folder_in_memory("kamus-edit.").map_err(cannot)?;
        let watchdog = cfg!(unix).then(|| watch(folder.path())).transpose().map_err(cannot)?;
        Ok(Self { words, folder, _watchdog: watchdog })
    }

    /// Returns the buffer's path, once the editor has ended.
    pub fn edit(&self, text: &[u8]) -> Result<PathBuf, CommandError> {
        let buffer = self.folder.path().join("values.yaml");
        let mut options = OpenOptions::new();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        options.write(true).create(true).truncate(true).open(&buffer)?.write_all(text)?;

        let (name, pid_file) = (printable(&self.words[0]), self.folder.path().join("pid"));
        let launcher = ["/bin/sh".as_ref(), "-c".as_ref(), LAUNCHER.as_ref(), pid_file.as_os_str()];
        let launcher = launcher.into_iter().filter(|_| cfg!(unix));
        let words = Vec::from_iter(launcher.chain(self.words.iter().map(OsStr::new)));
        let status = Command::new(words[0]).args(&words[1..]).arg(&buffer).status();
        std::fs::remove_file(&pid_file).ok();
        let problem = match status {
            Ok(status) if status.success() => return Ok(buffer),
            Ok(status) if status.code() != Some(127) => format!("{name} ended with {status}"),
            _ => format!("{name}, the editor of VISUAL or EDITOR, cannot be run"),
        };
        Err(CommandError::failed(format!("{problem}, so nothing was changed")))
    }
}

fn watch(folder: &Path) -> io::Result<Child> {
    let mut shell = Command::new("/bin/sh");
    shell.args(["-c", WATCHDOG, "sh"]).arg(folder);
    // In a group of its own, it is spared by a signal to ours.
    #[cfg(unix)]
    std::os::unix::process::CommandExt::process_group(&mut shell, 0);
    shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

/// By what the name leads to, since `vi` and `editor` are often links.
fn is_vim(program: &str) -> bool {
    let folders = std::env::var_os("PATH").unwrap_or_default();
    let real =
        std::env::split_paths(&folders).find_map(|folder| folder.join(program).canonicalize().ok());
    let name = real.as_deref().and_then(Path::file_stem).unwrap_or_default();
    ["vim", "nvim", "gvim", "mvim"].iter().any(|vim| name == *vim)
}
