//! Cuts a list's JSON into its items as it arrives, so that memory holds one item and not a page.

#[derive(Default)]
pub struct ListSplitter {
    /// The list without its items.
    outline: Vec<u8>,
    item: Vec<u8>,
    depth: usize,
    is_in_array: bool,
    is_in_string: bool,
    is_escaped: bool,
}

impl ListSplitter {
    /// The items are the only array that a list has at its top level.
    pub fn feed(&mut self, chunk: &[u8], mut each: impl FnMut(&[u8])) {
        let mut rest = chunk;
        let mut item_start = 0;
        while let Some((&byte, after)) = rest.split_first() {
            let at = chunk.len() - rest.len();
            let was_in_item = self.is_in_item();
            rest = after;
            self.step(byte);
            match (was_in_item, self.is_in_item()) {
                (false, true) => item_start = at,
                (true, false) => {
                    self.item.extend_from_slice(&chunk[item_start..=at]);
                    each(&self.item);
                    self.item.clear();
                }
                (false, false) if !(self.is_in_array && byte == b',') => self.outline.push(byte),
                (true, true) if self.is_in_string && !self.is_escaped => {
                    rest = &rest[memchr::memchr2(b'"', b'\\', rest).unwrap_or(rest.len())..];
                }
                _ => {}
            }
        }
        if self.is_in_item() {
            self.item.extend_from_slice(&chunk[item_start..]);
        }
    }

    /// Returns the list without its items. That is valid JSON only once the whole list has arrived.
    pub fn outline(&self) -> &[u8] {
        &self.outline
    }

    fn is_in_item(&self) -> bool {
        self.is_in_array && self.depth > 2
    }

    fn step(&mut self, byte: u8) {
        match byte {
            _ if self.is_escaped => self.is_escaped = false,
            b'\\' => self.is_escaped = true,
            b'"' => self.is_in_string = !self.is_in_string,
            _ if self.is_in_string => {}
            b'{' | b'[' => {
                self.depth += 1;
                self.is_in_array |= self.depth == 2 && byte == b'[';
            }
            b'}' | b']' => {
                self.depth = self.depth.saturating_sub(1);
                self.is_in_array &= self.depth >= 2;
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_chunks_give_the_same_items() {
        let items = [r#"{"a":"}\"],\\","b":[{}]}"#, "{}"];
        let list = format!(
            r#"{{"x":"[{{","items":[{}],"metadata":{{"a":"1","b":[2,3]}}}}"#,
            items.join(",")
        );
        for size in 1..=list.len() {
            let mut splitter = ListSplitter::default();
            let mut found = Vec::new();
            for chunk in list.as_bytes().chunks(size) {
                splitter.feed(chunk, |item| found.push(String::from_utf8(item.into()).unwrap()));
            }
            assert_eq!(found, items);
            assert_eq!(
                splitter.outline(),
                br#"{"x":"[{","items":[],"metadata":{"a":"1","b":[2,3]}}"#
            );
        }
    }
}
