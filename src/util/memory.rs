//! How much memory a server may use, and how that is divided.

use std::path::{Path, PathBuf};

const MIB: usize = 1024 * 1024;
/// The most that a controller takes with no object, and then for each KamusSecret or copy.
const IDLE_BYTES: usize = 20 * MIB;
const OBJECT_BYTES: usize = 1280;

/// In bytes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct MemoryLimit(pub usize);

impl MemoryLimit {
    /// The chart's default limit. A server with no limit sizes its budget from this one.
    pub const DEFAULT: Self = Self(128 * MIB);

    /// The bytes that work in flight may take.
    pub fn budget(self) -> usize {
        self.0 / 8 * 3
    }

    /// The most that a server may keep at rest, so that a full budget still fits.
    pub fn at_rest(self) -> usize {
        self.0 - self.budget()
    }

    /// The sizing rule: the least limit for a controller with that many KamusSecrets and copies.
    pub fn for_objects(count: usize) -> Self {
        Self((IDLE_BYTES + count * OBJECT_BYTES).div_ceil(5) * 8)
    }

    /// A Kubernetes quantity, such as `128Mi` or `1.5G`.
    pub fn parse(quantity: &str) -> Option<Self> {
        let number = quantity.trim_end_matches(char::is_alphabetic);
        let unit: f64 = match &quantity[number.len()..] {
            "m" => 0.001,
            "" => 1.0,
            "k" => 1e3,
            "M" => 1e6,
            "G" => 1e9,
            "T" => 1e12,
            "Ki" => 1024.0,
            "Mi" => 1024f64.powi(2),
            "Gi" => 1024f64.powi(3),
            "Ti" => 1024f64.powi(4),
            _ => return None,
        };
        let bytes = number.parse::<f64>().ok()? * unit;
        (1.0..1e15).contains(&bytes).then_some(Self(bytes as usize))
    }

    /// The lowest limit of this process's cgroup and those above it.
    pub fn of_cgroup() -> Option<Self> {
        let membership = std::fs::read_to_string("/proc/self/cgroup").ok()?;
        Self::lowest(&limit_files(Path::new("/sys/fs/cgroup"), &membership))
    }

    /// Skips files that set no limit: cgroup v2 says `max`, and v1 a number too large for `parse`.
    fn lowest(files: &[PathBuf]) -> Option<Self> {
        files
            .iter()
            .filter_map(|file| Self::parse(std::fs::read_to_string(file).ok()?.trim()))
            .min()
    }
}

impl std::fmt::Display for MemoryLimit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}Mi", self.0.div_ceil(MIB))
    }
}

/// The files that may hold a limit. A container sees its own cgroup at the top of `mount`, whatever
/// path `membership` gives.
fn limit_files(mount: &Path, membership: &str) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for line in membership.lines() {
        let (top, path, file) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", path] => (mount.to_path_buf(), path, "memory.max"),
            [_, controllers, path] if controllers.split(',').any(|name| name == "memory") => {
                (mount.join("memory"), path, "memory.limit_in_bytes")
            }
            _ => continue,
        };
        let groups = Path::new(path.trim_start_matches('/')).ancestors();
        files.extend(groups.map(|group| top.join(group).join(file)));
    }
    files
}

/// The bytes of this process that the kernel cannot reclaim: its heap and stacks, but not its code.
pub fn used() -> Option<usize> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
    Some(kib.trim_end_matches("kB").trim().parse::<usize>().ok()? * 1024)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_read_as_kubernetes_reads_them() {
        for (quantity, bytes) in [
            ("128Mi", 128 * MIB),
            ("0.5Gi", 512 * MIB),
            ("100M", 100_000_000),
            ("1e8", 100_000_000),
            ("2048000m", 2048),
        ] {
            assert_eq!(MemoryLimit::parse(quantity), Some(MemoryLimit(bytes)), "{quantity}");
        }
        for quantity in ["", "max", "128MB", "-1Gi", "0", "inf", "NaN", "1é"] {
            assert_eq!(MemoryLimit::parse(quantity), None, "{quantity}");
        }
    }

    #[test]
    fn the_lowest_limit_is_found_in_either_version_of_cgroups() {
        const V1: &str = "5:cpu,cpuacct:/other\n4:memory:/pod/app\n0::/";
        #[rustfmt::skip]
        let rules: [(_, _, &[_], _); 6] = [
            ("v2, in a container", "0::/", &[("memory.max", "100")], Some(100)),
            ("v2, under a parent", "0::/pod/app", &[("pod/memory.max", "100"), ("pod/app/memory.max", "max")], Some(100)),
            ("v2, with none", "0::/pod", &[("pod/memory.max", "max")], None),
            ("v1, in a container", V1, &[("memory/memory.limit_in_bytes", "100")], Some(100)),
            ("v1, on a host", V1, &[("memory/pod/memory.limit_in_bytes", "200"), ("memory/pod/app/memory.limit_in_bytes", "100")], Some(100)),
            ("v1, with none", V1, &[("memory/memory.limit_in_bytes", "9223372036854771712")], None),
        ];
        for (case, membership, files, expected) in rules {
            let mount = tempfile::tempdir().unwrap();
            for (name, limit) in files {
                let file = mount.path().join(name);
                std::fs::create_dir_all(file.parent().unwrap()).unwrap();
                std::fs::write(file, format!("{limit}\n")).unwrap();
            }
            assert_eq!(
                MemoryLimit::lowest(&limit_files(mount.path(), membership)),
                expected.map(MemoryLimit),
                "{case}"
            );
        }
    }

    #[test]
    fn the_charts_limit_holds_40_000_objects() {
        assert!(MemoryLimit::for_objects(40_000) <= MemoryLimit::DEFAULT);
        assert!(MemoryLimit::for_objects(50_000) > MemoryLimit::DEFAULT);
    }
}
