//! What a communicator knows of failures and revocation, as the ULFM proposal has it.

use crate::envelope::{Channel, Context};
use crate::protocol::Health;
use crate::{Comm, Engine, Fault, Group, Result};

/// Has the engine follow a context's health for as long as it lasts.
pub(crate) struct Followed(&'static Engine, Context);

impl Engine {
    pub(crate) fn follow(&'static self, context: Context, members: impl FnOnce() -> Group) -> Option<Followed> {
        let members = self.tolerates_faults().then(members)?;
        self.lock().follow_health(context, members);
        Some(Followed(self, context))
    }
}

impl Drop for Followed {
    fn drop(&mut self) {
        self.0.lock().faults.forget_health(self.1);
    }
}

/// For as long as it lasts, revoking a communicator closes a further context too.
pub(crate) struct Dependent(&'static Engine, Context);

impl Drop for Dependent {
    fn drop(&mut self) {
        self.0.lock().faults.remove_dependent(self.1);
    }
}

impl Comm {
    /// Here and in the next: nothing, unless the job tolerates faults.
    pub(crate) fn with_health<T>(&self, look: impl FnOnce(&mut Health) -> T) -> Option<T> {
        self.followed.as_ref()?;
        self.engine.lock().faults.health.get_mut(&self.context).map(look)
    }

    pub(crate) fn adopt(&self, context: Context) -> Option<Dependent> {
        self.followed.as_ref()?;
        self.engine.lock().faults.add_dependent(context, self.context);
        Some(Dependent(self.engine, context))
    }

    /// Fails if it is revoked or, for a `collective` call, if a member has failed.
    pub(crate) fn require_health(&self, collective: bool) -> Result<()> {
        let context = self.context.channel(if collective { Channel::Collective } else { Channel::PointToPoint });
        self.followed.as_ref().and_then(|_| self.engine.lock().obstacle(context, None)).map_or(Ok(()), Err)
    }

    pub fn revoke(&self) -> Result<()> {
        if self.followed.is_none() {
            return Fault::NotTolerant.err();
        }
        self.engine.lock().revoke(self.context, true);
        self.engine.look_around();
        Ok(())
    }

    pub fn is_revoked(&self) -> bool {
        self.engine.look_around();
        self.with_health(|health| health.is_revoked).unwrap_or(false)
    }

    /// The members that are known to have failed, in the order in which that became known.
    pub fn failed(&self, only_acknowledged: bool) -> Group {
        self.engine.look_around();
        let count = |health: &Health| if only_acknowledged { health.acknowledged } else { health.failed.len() };
        let failed = self.with_health(|health| health.failed[..count(health)].iter().copied().collect());
        failed.unwrap_or(Group::EMPTY).descended_from([self.group(), self.peers()])
    }

    /// Acknowledges up to the first `count` failures, and returns how many now are.
    pub fn acknowledge(&self, count: usize) -> usize {
        let acknowledged = self.with_health(|health| {
            health.acknowledged = count.clamp(health.acknowledged, health.failed.len());
            health.acknowledged
        });
        acknowledged.inspect(|_| self.engine.lock().reconsider()).unwrap_or(0)
    }
}
