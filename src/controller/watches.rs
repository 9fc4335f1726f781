//! Which KamusSecrets each watch event enqueues.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use tokio::sync::watch;

use super::Controller;
use super::entry::KamusSecretEntry;
use crate::cluster::{NamespaceEntry, Watched};
use crate::runtime::{Priority, Reconciler, WatchEvent};
use crate::types::day::Day;

impl Controller {
    /// Keeps the stores current, on a standby too. Never ends.
    pub async fn observe(&self, on_namespace_event: impl Fn(&WatchEvent<NamespaceEntry>) + Sync) {
        let (attempted, mut attempts) = watch::channel(());
        let secrets = self.secrets.run(|event| match event {
            WatchEvent::Changed(change) => {
                let concerned: Vec<_> = change.sides().flat_map(Watched::refers_to).collect();
                concerned
                    .iter()
                    .for_each(|id| self.deletions.forget_if_done(id, &self.secrets.store));
                self.dispatcher.enqueue(change.priority(), concerned);
            }
            WatchEvent::Listed => {
                attempted.send_replace(());
                // A list shows no trace of a Secret that came and went while the watch was down.
                self.dispatcher.enqueue(Priority::Backlog, self.all());
            }
            WatchEvent::ListFailed => attempted.send_replace(()),
        });
        let namespaces = self.namespaces.run(|event| {
            attempted.send_replace(());
            self.on_namespace(&event);
            on_namespace_event(&event);
        });
        let kamus_secrets = async {
            // List Secrets and namespaces first. Otherwise each object would have to read its
            // Secret.
            attempts
                .wait_for(|()| {
                    self.secrets.has_attempted_list() && self.namespaces.has_attempted_list()
                })
                .await
                .ok();
            self.kamus_secrets.run(|event| self.on_kamus_secret(event)).await;
        };
        tokio::join!(
            secrets,
            namespaces,
            kamus_secrets,
            self.follow_keys(),
            self.follow_calendar(),
            self.report_permissions.monitor(&self.cluster)
        );
    }

    fn on_kamus_secret(&self, event: WatchEvent<KamusSecretEntry>) {
        match event {
            WatchEvent::Changed(change) => {
                self.deletions.observe(&change, &self.secrets.store);
                let is_edit = !change.is_same_by(|entry| &entry.edit_hash);
                let priority = if is_edit { change.priority() } else { Priority::Backlog };
                if let Some(entry) = &change.new {
                    let spare = if priority == Priority::Backlog {
                        self.settings.spare_cache_bytes()
                    } else {
                        0
                    };
                    entry.cache_manifest(&self.manifest_cache, spare);
                }
                self.dispatcher.enqueue(priority, change.sides().map(Watched::id).take(1));
            }
            // From now on, a mark that names no known KamusSecret is an orphan.
            WatchEvent::Listed => {
                let marked = self.secrets.store.referents().into_iter();
                self.dispatcher.enqueue(
                    Priority::Backlog,
                    marked.filter(|id| self.kamus_secrets.store.get(id).is_none()),
                );
            }
            WatchEvent::ListFailed => {}
        }
    }

    fn on_namespace(&self, event: &WatchEvent<NamespaceEntry>) {
        let (priority, name) = match event {
            WatchEvent::Changed(change)
                if change.is_from_list || change.is_same_by(|entry| &entry.consent) =>
            {
                return;
            }
            WatchEvent::Changed(change) => {
                (Priority::Changed, change.sides().next().map(|entry| entry.name.as_str()))
            }
            WatchEvent::Listed | WatchEvent::ListFailed => (Priority::Backlog, None),
        };
        self.dispatcher.enqueue(
            priority,
            self.kamus_secrets.store.ids_where(|entry| entry.may_copy_with(name)),
        );
        // An object that fails may have copies which its manifest no longer names.
        self.dispatcher.enqueue(
            priority,
            self.secrets.store.referents_where(|kamus_secret, secret| {
                kamus_secret.namespace != secret.namespace
                    && name.is_none_or(|name| {
                        name == kamus_secret.namespace || name == secret.namespace
                    })
            }),
        );
    }

    /// Enqueues the objects whose expiry enters a new stage. It reads the clock again and again,
    /// because a long timer would miss a change of the system's time.
    async fn follow_calendar(&self) {
        let mut day = Day::today();
        loop {
            tokio::time::sleep(Duration::from_secs(5)).await;
            if std::mem::replace(&mut day, Day::today()) != day {
                let due = self.kamus_secrets.store.ids_where(|it| it.has_outdated_notice(day));
                self.dispatcher.enqueue(Priority::Backlog, due);
            }
        }
    }

    /// Enqueues every object when keys change: a new key may open values that failed, and a removed
    /// key must be reported.
    async fn follow_keys(&self) {
        let mut changes = self.cipher.key_changes();
        while changes.changed().await.is_ok() {
            self.epoch.fetch_add(1, Relaxed);
            self.dispatcher.enqueue(Priority::Backlog, self.kamus_secrets.store.ids());
        }
    }
}
