//! A calendar that a test can move, by libfaketime.

use std::process::Command;

use super::{Folder, tool};

pub struct Clock(Folder);

impl Clock {
    pub fn new() -> Self {
        let clock = Self(Folder::new());
        clock.set_days_ahead(0);
        clock
    }

    pub fn set_days_ahead(&self, days: u32) {
        self.0.write("offset", format!("+{days}d"));
    }

    /// Timers keep their pace.
    pub fn govern<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command
            .env("LD_PRELOAD", tool("faketime.so").get_program())
            .env("FAKETIME_TIMESTAMP_FILE", self.0.path("offset"))
            .envs([("FAKETIME_NO_CACHE", "1"), ("DONT_FAKE_MONOTONIC", "1")])
    }
}
