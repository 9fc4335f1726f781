//! `kamus controller`, on a real control plane.

mod altered;
mod copies;
mod expiry;
mod failures;
mod fairness;
mod forbidden;
mod keys;
mod last_copy;
mod lost_key;
mod merge;
mod ownership;
mod rename;
mod rest;
mod sync;
mod target;
