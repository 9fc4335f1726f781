//! The commands in `kamus --help`, grouped by who uses them. clap can show only one list.

use std::fmt::Write;

use clap::Command;

const GROUPS: [(&str, &[&str]); 5] = [
    ("Every day", &["edit", "seal", "encrypt", "exec", "unseal", "decrypt"]),
    ("In review and CI", &["check", "review", "list", "diff"]),
    ("For operators", &["doctor", "keygen", "public-key", "reencrypt", "import", "crd"]),
    ("In the cluster", &["controller", "encryptor", "decryptor", "init"]),
    ("For your shell", &["completions"]),
];

pub fn grouped(command: Command) -> Command {
    let styles = command.get_styles();
    let (heading, literal) = (styles.get_header(), styles.get_literal());
    let mut groups = String::new();
    for (title, names) in GROUPS {
        writeln!(groups, "{heading}{title}:{heading:#}").ok();
        for found in names.iter().filter_map(|name| command.find_subcommand(name)) {
            let about = found.get_about().unwrap_or_default();
            writeln!(groups, "  {literal}{:13}{literal:#}{about}", found.get_name()).ok();
        }
        groups.push('\n');
    }
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{groups}{heading}Options:{heading:#}\n{{options}}\n\n\
         `kamus COMMAND --help` has its flags and an example."
    );
    command.help_template(template)
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    #[test]
    fn each_command_is_in_one_group() {
        let mut grouped = GROUPS.map(|(_, names)| names).concat();
        let command = crate::cli::Cli::command();
        let mut all: Vec<_> = command.get_subcommands().map(Command::get_name).collect();
        grouped.sort_unstable();
        all.sort_unstable();
        assert_eq!(grouped, all);
    }
}
