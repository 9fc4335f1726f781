//! The memory that request bodies may take.
//!
//! A body first draws on a common pool as its bytes arrive, so a stalled one holds only what it has
//! sent. When that pool is empty, a body waits to reserve its whole length, so that some bodies
//! always finish.

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::{Instant, sleep_until};

use crate::types::limits;

/// Bodies up to this size never wait. Nearly every real request is smaller.
const SMALL_BYTES: usize = 32 * 1024;
/// Each waiting body holds a connection and its buffer.
const MAX_WAITING: usize = 32;

/// A body waits for as long as the bodies ahead keep arriving, and gives up when none has arrived
/// for this long.
const MAX_STANDSTILL: Duration = Duration::from_secs(30);

pub struct BodyBudget {
    arriving: Arc<Semaphore>,
    reserved: Arc<Pool>,
    /// Each namespace may take half of `reserved`, and of its queue.
    shares: Mutex<HashMap<String, Weak<Pool>>>,
    share_bytes: usize,
    /// When a body with a reservation last arrived whole.
    last_progress: Mutex<Instant>,
}

struct Pool {
    bytes: Arc<Semaphore>,
    queue: Semaphore,
}

/// What one body holds of the budget, until this is dropped.
#[derive(Default)]
pub struct Charge {
    arrived: Option<OwnedSemaphorePermit>,
    reserved: Vec<(Arc<Pool>, OwnedSemaphorePermit)>,
}

#[derive(Debug, PartialEq, Eq)]
pub struct NoRoom;

impl BodyBudget {
    pub fn new(budget: usize) -> Self {
        // While it is parsed and answered, a body takes about 2.5 times its size.
        let body_bytes = budget / 5 * 2;
        let reserved_bytes = (budget / 3).max(limits::REQUEST_BYTES);
        Self {
            arriving: Semaphore::new(body_bytes.saturating_sub(reserved_bytes)).into(),
            reserved: Pool::new(reserved_bytes, MAX_WAITING),
            shares: Mutex::default(),
            last_progress: Mutex::new(Instant::now()),
            share_bytes: (reserved_bytes / 2).max(limits::REQUEST_BYTES),
        }
    }

    /// Whether a body may grow by `more` to `length` without [`Self::reserve`].
    pub fn try_grow(&self, charge: &mut Charge, length: usize, more: usize) -> bool {
        if length <= SMALL_BYTES || !charge.reserved.is_empty() {
            return true;
        }
        let Ok(permit) = self.arriving.clone().try_acquire_many_owned(more as u32) else {
            return false;
        };
        match &mut charge.arrived {
            Some(arrived) => arrived.merge(permit),
            none => *none = Some(permit),
        }
        true
    }

    /// Waits for room for a whole body. `namespace` is the caller's, where that is known.
    pub async fn reserve(
        &self,
        charge: &mut Charge,
        length: usize,
        namespace: Option<&str>,
    ) -> Result<(), NoRoom> {
        let queued = Instant::now();
        let share = namespace.map(|namespace| self.share(namespace));
        for pool in share.into_iter().chain([self.reserved.clone()]) {
            let permit = {
                let _waiting = pool.queue.try_acquire().map_err(|_| NoRoom)?;
                tokio::select! {
                    biased;
                    () = self.standstill(queued) => return Err(NoRoom),
                    permit = pool.bytes.clone().acquire_many_owned(length as u32) => permit.map_err(|_| NoRoom)?,
                }
            };
            charge.reserved.push((pool, permit));
        }
        charge.arrived = None;
        Ok(())
    }

    /// Call it when a body has arrived whole.
    pub fn complete(&self, charge: &Charge) {
        if !charge.reserved.is_empty() {
            *self.last_progress.lock() = Instant::now();
        }
    }

    async fn standstill(&self, queued: Instant) {
        let deadline = || queued.max(*self.last_progress.lock()) + MAX_STANDSTILL;
        while Instant::now() < deadline() {
            sleep_until(deadline()).await;
        }
    }

    fn share(&self, namespace: &str) -> Arc<Pool> {
        let mut shares = self.shares.lock();
        shares.retain(|_, share| share.strong_count() > 0);
        shares.get(namespace).and_then(Weak::upgrade).unwrap_or_else(|| {
            let share = Pool::new(self.share_bytes, MAX_WAITING / 2);
            shares.insert(namespace.into(), Arc::downgrade(&share));
            share
        })
    }
}

impl Pool {
    fn new(bytes: usize, waiting: usize) -> Arc<Self> {
        Arc::new(Self { bytes: Semaphore::new(bytes).into(), queue: Semaphore::new(waiting) })
    }
}

#[cfg(test)]
mod tests {
    use std::task::Poll;

    use futures::future::LocalBoxFuture;
    use futures::{FutureExt, poll};

    use super::*;
    use crate::util::memory::MemoryLimit;

    fn largest<'a>(
        budget: &'a BodyBudget,
        namespace: Option<&'a str>,
    ) -> LocalBoxFuture<'a, Result<Charge, NoRoom>> {
        let reserve = async move {
            let mut charge = Charge::default();
            budget.reserve(&mut charge, limits::REQUEST_BYTES, namespace).await.map(|()| charge)
        };
        tokio::task::unconstrained(reserve).boxed_local()
    }

    /// How many of 100 bodies go ahead, wait, and are refused. Dropping the second result frees
    /// them.
    async fn flood<'a>(
        budget: &'a BodyBudget,
        namespace: Option<&'a str>,
    ) -> ([usize; 3], impl Sized) {
        let (mut charges, mut waiting) = (Vec::new(), Vec::new());
        for _ in 0..100 {
            let mut body = largest(budget, namespace);
            match poll!(&mut body) {
                Poll::Ready(result) => charges.extend(result),
                Poll::Pending => waiting.push(body),
            }
        }
        ([charges.len(), waiting.len(), 100 - charges.len() - waiting.len()], (charges, waiting))
    }

    #[tokio::test]
    async fn the_largest_bodies_go_two_at_a_time_and_small_ones_pass_them() {
        let budget = BodyBudget::new(MemoryLimit::DEFAULT.budget());
        let (counts, held) = flood(&budget, None).await;
        assert_eq!(counts, [2, 32, 66]);
        assert!(budget.try_grow(&mut Charge::default(), SMALL_BYTES, SMALL_BYTES));
        drop(held);
        assert_eq!(flood(&budget, None).await.0, [2, 32, 66]);
    }

    #[tokio::test(start_paused = true)]
    async fn a_body_waits_only_while_those_ahead_of_it_make_progress() {
        let budget = BodyBudget::new(MemoryLimit::DEFAULT.budget());
        let ahead = [largest(&budget, None).await.unwrap(), largest(&budget, None).await.unwrap()];
        let start = Instant::now();
        let progress = async {
            tokio::time::sleep(Duration::from_secs(20)).await;
            budget.complete(&ahead[0]);
        };
        assert!(tokio::join!(largest(&budget, None), progress).0.is_err());
        assert_eq!(start.elapsed(), Duration::from_secs(20) + MAX_STANDSTILL);
    }

    #[tokio::test]
    async fn one_namespace_holds_only_its_share() {
        let budget = BodyBudget::new(MemoryLimit::DEFAULT.budget());
        let (counts, _held) = flood(&budget, Some("greedy")).await;
        assert_eq!(counts, [1, 16, 83]);
        assert!(matches!(poll!(largest(&budget, Some("quiet"))), Poll::Ready(Ok(_))));
    }

    #[tokio::test]
    async fn the_budget_follows_the_limit_and_always_fits_one_body() {
        for (mib, at_once) in [(32, 1), (512, 8)] {
            let budget = BodyBudget::new(MemoryLimit(mib << 20).budget());
            assert_eq!(flood(&budget, None).await.0[0], at_once);
        }
    }
}
