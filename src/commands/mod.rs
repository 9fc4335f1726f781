//! What each command does, apart from its flags and printing. None uses another: what two share is
//! in `repo/`.

pub mod check;
pub mod decrypt;
pub mod diff;
pub(crate) mod doctor;
pub mod edit;
pub mod encrypt;
pub mod exec;
pub mod import;
pub(crate) mod init;
pub mod list;
pub mod reencrypt;
pub mod review;
pub mod seal;
pub mod unseal;
