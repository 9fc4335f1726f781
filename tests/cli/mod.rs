//! The commands that need no cluster.

mod check;
mod config;
mod defaults;
mod edit;
mod encrypt;
mod exec;
mod expiry;
mod generate;
mod into;
mod keys;
mod list;
mod names;
mod plaintext;
mod recipients;
mod reencrypt;
mod rules;
mod seal;
mod set_value;
mod teams;
mod transcripts;
mod unseal;
mod usage;
mod writers;
mod wrong_input;
