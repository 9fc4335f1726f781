//! Which objects each piece of news concerns.

use tokio::sync::watch;

use super::Controller;
use crate::cluster::Watched;
use crate::cluster::namespaces::NamespaceEntry;
use crate::names::matches_namespace;
use crate::resource::KamusSecret;
use crate::runtime::Reconciler;
use crate::runtime::watch::News;

impl Controller {
    /// Keeps its view of the cluster current, on a standby too. It never ends.
    pub async fn observe(&self, also_tell: impl Fn(&News<NamespaceEntry>) + Sync) {
        let (tried, mut has_tried) = watch::channel(());
        let secrets = self.secrets.run(|news| match news {
            News::Changed(change) => {
                self.dispatcher.wake(change.sides().flat_map(Watched::refers_to))
            }
            News::Listed => {
                tried.send_replace(());
                // A Secret that came and went while we couldn't watch is in no change.
                self.dispatcher.wake(self.all());
            }
            News::CannotList => tried.send_replace(()),
        });
        let namespaces = self.namespaces.run(|news| {
            tried.send_replace(());
            self.on_namespace(&news);
            also_tell(&news);
        });
        let sources = async {
            // The others first, or each object would need a read of its own to find itself in sync.
            has_tried
                .wait_for(|()| self.secrets.has_tried() && self.namespaces.has_tried())
                .await
                .ok();
            self.sources.run(|news| self.on_source(news)).await;
        };
        tokio::join!(
            secrets,
            namespaces,
            sources,
            self.follow_keys(),
            self.voice.monitor(&self.cluster)
        );
    }

    fn on_source(&self, news: News<KamusSecret>) {
        match news {
            News::Changed(change) => {
                self.departures.note(&change, &self.secrets.store);
                self.dispatcher.wake(change.sides().map(KamusSecret::id).take(1));
            }
            // Only now does the lack of a KamusSecret mean anything.
            News::Listed => {
                let marked = self.secrets.store.referents().into_iter();
                self.dispatcher.wake(marked.filter(|id| self.sources.store.get(id).is_none()));
            }
            News::CannotList => {}
        }
    }

    fn on_namespace(&self, news: &News<NamespaceEntry>) {
        let name = match news {
            News::Changed(change)
                if change.is_from_list || change.is_same_by(|entry| &entry.consent) =>
            {
                return;
            }
            News::Changed(change) => change.sides().next().map(|entry| entry.name.as_str()),
            News::Listed | News::CannotList => None,
        };
        self.dispatcher.wake(self.sources.store.ids_where(|source| {
            let is_involved = |pattern: &String| {
                name.is_none_or(|name| {
                    name == source.metadata.namespace || matches_namespace(pattern, name)
                })
            };
            source.copy_to().iter().any(is_involved)
        }));
    }

    /// A new key can open what was waiting for it, and a dropped one must be reported.
    async fn follow_keys(&self) {
        let mut changes = self.cipher.key_changes();
        while changes.changed().await.is_ok() {
            self.dispatcher.wake(self.sources.store.ids());
        }
    }
}
