//! Runs the real binary against real servers. `CONTRIBUTING.md` says which parts are fakes.

mod admission;
mod aws;
mod chart;
mod cli;
mod controller;
mod dashboard;
mod demo;
mod deployments;
mod doctor;
mod encryptor;
mod faults;
mod format;
mod import;
mod integrations;
mod kubeconfig;
mod layers;
mod leaks;
mod list;
mod load;
mod migration;
mod providers;
mod public_key;
mod recovery;
mod release;
mod rollouts;
mod support;
