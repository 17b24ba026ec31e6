//! Answers that are the same for every cluster, such as the versions on offer, kept for a short while.

use std::any::Any;
use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use tokio::sync::OnceCell;

use crate::{ProviderError, Result};

type Slot = Arc<OnceCell<Arc<dyn Any + Send + Sync>>>;

pub struct Recent {
    kept_for: Duration,
    slots: Mutex<HashMap<String, (Instant, Slot)>>,
}

impl Recent {
    pub fn new(kept_for: Duration) -> Self {
        Self { kept_for, slots: Mutex::default() }
    }

    /// Those who ask at the same time share one call. A failure is not kept. `question` names the account too.
    pub async fn answer<T: Any + Send + Sync>(
        &self,
        question: String,
        ask: impl Future<Output = Result<T>>,
    ) -> Result<Arc<T>> {
        let slot = {
            let mut slots = self.slots.lock().unwrap_or_else(PoisonError::into_inner);
            slots.retain(|_, (asked, _)| asked.elapsed() < self.kept_for);
            slots.entry(question).or_insert_with(|| (Instant::now(), Slot::default())).1.clone()
        };
        let answer = slot.get_or_try_init(|| async { Ok::<_, ProviderError>(Arc::new(ask.await?) as _) }).await?;
        answer.clone().downcast().map_err(|_| ProviderError::internal("two cached look-ups have the same key"))
    }

    /// For an answer that may change at any time: it is shared only by those who ask while the call is under way.
    pub async fn fresh_answer<T: Any + Send + Sync>(
        &self,
        question: String,
        ask: impl Future<Output = Result<T>>,
    ) -> Result<Arc<T>> {
        let ask_and_forget = async {
            let answer = ask.await;
            self.slots.lock().unwrap_or_else(PoisonError::into_inner).remove(&question);
            answer
        };
        self.answer(question.clone(), ask_and_forget).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    async fn ask(recent: &Recent, answer: Result<u8>) -> Option<u8> {
        recent.answer("question".to_owned(), async { answer }).await.ok().map(|answer| *answer)
    }

    #[tokio::test]
    async fn an_answer_is_kept_for_its_time_and_a_failure_never() {
        let recent = Recent::new(Duration::MAX);
        assert_eq!(ask(&recent, Err(ProviderError::wait("throttled"))).await, None);
        assert_eq!(ask(&recent, Ok(1)).await, Some(1));
        assert_eq!(ask(&recent, Ok(2)).await, Some(1));

        let forgetful = Recent::new(Duration::ZERO);
        assert_eq!(ask(&forgetful, Ok(1)).await, Some(1));
        assert_eq!(ask(&forgetful, Ok(2)).await, Some(2));
    }

    #[tokio::test]
    async fn a_fresh_answer_is_shared_only_while_its_call_is_under_way() {
        let recent = Recent::new(Duration::MAX);
        let ask = |answer: u8| {
            recent.fresh_answer("question".to_owned(), async move {
                tokio::task::yield_now().await;
                Ok(answer)
            })
        };
        let (first, second) = futures::future::join(ask(1), ask(2)).await;
        assert_eq!((*first.unwrap(), *second.unwrap(), *ask(3).await.unwrap()), (1, 1, 3));
    }
}
