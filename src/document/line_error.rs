//! A problem at one line of a text.

use std::fmt;

use super::node::{Node, SyntaxError};

/// The message never quotes a value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub struct LineError {
    pub line: usize,
    pub message: String,
}

impl LineError {
    pub fn at(node: &Node, message: impl fmt::Display) -> Self {
        Self { line: node.line, message: message.to_string() }
    }
}

impl From<SyntaxError> for LineError {
    fn from(error: SyntaxError) -> Self {
        let (SyntaxError::Invalid(line) | SyntaxError::Limit(line) | SyntaxError::Conflict(line)) =
            error;
        Self { line, message: error.to_string() }
    }
}
