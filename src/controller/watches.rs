//! Which objects each piece of news concerns.

use tokio::sync::watch;

use super::Controller;
use crate::cluster::NamespaceEntry;
use crate::cluster::Watched;
use crate::names::matches_namespace;
use crate::resource::KamusSecret;
use crate::runtime::Reconciler;
use crate::runtime::WatchEvent;

impl Controller {
    /// Keeps its view of the cluster current, on a standby too. It never ends.
    pub async fn observe(&self, also_tell: impl Fn(&WatchEvent<NamespaceEntry>) + Sync) {
        let (tried, mut has_attempted_list) = watch::channel(());
        let secrets = self.secrets.run(|event| match event {
            WatchEvent::Changed(change) => {
                self.dispatcher.enqueue(change.sides().flat_map(Watched::refers_to))
            }
            WatchEvent::Listed => {
                tried.send_replace(());
                // A Secret that came and went while we couldn't watch is in no change.
                self.dispatcher.enqueue(self.all());
            }
            WatchEvent::ListFailed => tried.send_replace(()),
        });
        let namespaces = self.namespaces.run(|event| {
            tried.send_replace(());
            self.on_namespace(&event);
            also_tell(&event);
        });
        let kamus_secrets = async {
            // The others first, or each object would need a read of its own to find itself in sync.
            has_attempted_list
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
            self.report_permissions.monitor(&self.cluster)
        );
    }

    fn on_kamus_secret(&self, event: WatchEvent<KamusSecret>) {
        match event {
            WatchEvent::Changed(change) => {
                self.departures.note(&change, &self.secrets.store);
                self.dispatcher.enqueue(change.sides().map(KamusSecret::id).take(1));
            }
            // Only now does the lack of a KamusSecret mean anything.
            WatchEvent::Listed => {
                let marked = self.secrets.store.referents().into_iter();
                self.dispatcher
                    .enqueue(marked.filter(|id| self.kamus_secrets.store.get(id).is_none()));
            }
            WatchEvent::ListFailed => {}
        }
    }

    fn on_namespace(&self, event: &WatchEvent<NamespaceEntry>) {
        let name = match event {
            WatchEvent::Changed(change)
                if change.is_from_list || change.is_same_by(|entry| &entry.consent) =>
            {
                return;
            }
            WatchEvent::Changed(change) => change.sides().next().map(|entry| entry.name.as_str()),
            WatchEvent::Listed | WatchEvent::ListFailed => None,
        };
        self.dispatcher.enqueue(self.kamus_secrets.store.ids_where(|kamus_secret| {
            let is_involved = |pattern: &String| {
                name.is_none_or(|name| {
                    name == kamus_secret.metadata.namespace || matches_namespace(pattern, name)
                })
            };
            kamus_secret.copy_to().iter().any(is_involved)
        }));
    }

    /// A new key can open what was waiting for it, and a dropped one must be reported.
    async fn follow_keys(&self) {
        let mut changes = self.cipher.key_changes();
        while changes.changed().await.is_ok() {
            self.dispatcher.enqueue(self.kamus_secrets.store.ids());
        }
    }
}
