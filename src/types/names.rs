//! Kubernetes' rules for names.

/// The rule for namespaces.
pub fn is_dns_label(name: &str) -> bool {
    name.len() <= 63 && is_label_shaped(name)
}

/// The rule for most objects, Secrets and service accounts among them.
pub fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_label_shaped)
}

/// `pattern` is a name, or a prefix and `*`.
pub fn matches_namespace(pattern: &str, namespace: &str) -> bool {
    pattern.strip_suffix('*').map_or(pattern == namespace, |start| namespace.starts_with(start))
}

pub fn is_prefix(pattern: &str) -> bool {
    pattern.ends_with('*')
}

pub fn is_namespace_pattern(pattern: &str) -> bool {
    is_dns_label(&pattern.strip_suffix('*').map_or(pattern.into(), |start| format!("{start}x")))
}

/// `list` has patterns between commas, as an annotation does.
pub fn list_matches(list: &str, namespace: &str) -> bool {
    list.split(',').any(|pattern| matches_namespace(pattern.trim(), namespace))
}

/// The rule for the keys of labels and annotations.
pub fn is_qualified_name(key: &str) -> bool {
    let (domain, name) = key.split_once('/').unwrap_or(("example.com", key));
    is_dns_subdomain(domain) && !name.is_empty() && is_label_value(name)
}

pub fn is_label_value(value: &str) -> bool {
    value.len() <= 63
        && value.chars().all(is_data_key_char)
        && value.trim_matches(['-', '_', '.']) == value
}

/// The rule for the keys of a Secret's data.
pub fn is_data_key(key: &str) -> bool {
    (1..=253).contains(&key.len())
        && key.chars().all(is_data_key_char)
        && key != "."
        && !key.starts_with("..")
}

pub fn is_data_key_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '-' | '_' | '.')
}

/// Returns a key up to its first invalid character. The rest may be a value, as in
/// `password=hunter2`.
pub fn showable_key(key: &str) -> String {
    let valid: String = key.chars().take_while(|&c| is_data_key_char(c)).take(253).collect();
    if valid.len() == key.len() { valid } else { format!("{valid}…") }
}

fn is_label_shaped(part: &str) -> bool {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    !part.is_empty() && part.chars().all(allowed) && !part.starts_with('-') && !part.ends_with('-')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_rule_holds_at_its_edges() {
        assert!(is_dns_label(&"a".repeat(63)) && !is_dns_label(&"a".repeat(64)));
        assert!(is_dns_subdomain(&"a".repeat(253)) && !is_dns_subdomain(&"a".repeat(254)));
        assert!(is_data_key(&"a".repeat(253)) && !is_data_key(&"a".repeat(254)));
        assert!(is_dns_subdomain("a.b-c") && !is_dns_label("a.b"));
        for name in ["", "-a", "a-", "A", "a_b", "a..b", "a.", "é", "a b"] {
            assert!(!is_dns_subdomain(name), "{name}");
        }
        assert!(is_data_key(".dockerconfigjson") && is_data_key("A_b-c.txt"));
        for key in ["", ".", "..", "..data", "a/b", "a b", "é"] {
            assert!(!is_data_key(key), "{key}");
        }
    }
}
