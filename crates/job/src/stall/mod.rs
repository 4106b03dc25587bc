//! Finds out that a job can't go on, at no cost to one that does.
//!
//! A rank that has slept in one call for a while pins a [`Notice`] to the roster, and takes it down as soon as anything
//! happens. A [`Vigil`] on each host says when all its ranks have one. Once all hosts have, the [`Inquest`] has every
//! rank look at its queues afresh. If no notice has come down, there was a moment when no rank was running, and no
//! frame was in shared memory. If the ranks have also received as many frames from the network as they sent, that lasts.

mod report;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

pub use self::report::{Activity, census};
use crate::Roster;
use crate::roster::{NOTICE_BYTES, RankWord};

/// A call that has waited for a while.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Wait {
    pub call: String,
    pub site: Option<Site>,
    /// Each completes "it waits for".
    pub needs: Vec<String>,
    /// The rank that the first is about.
    pub awaited: Option<u32>,
    pub hope: Hope,
}

/// An instruction, as the file that has it numbers it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Site {
    pub file: PathBuf,
    pub address: u64,
}

/// What could end a wait, besides the job's other ranks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Hope {
    None,
    /// They are idle, but may call MPI.
    OtherThreads,
    /// A port, another job, a file or a generalized request.
    Outside,
}

/// Stays on the roster until it is dropped. A rank has one, whichever of its threads wait.
pub struct Notice {
    roster: Arc<Roster>,
    local_rank: usize,
}

/// In a rank's word for its notice: one is being written. Above this is a number that no earlier one had.
const BEING_WRITTEN: u64 = 1;
const ENDED: u64 = u64::MAX;

impl Notice {
    pub fn pin(roster: &Arc<Roster>, local_rank: usize, describe: impl FnOnce() -> Wait) -> Option<Self> {
        let word = |which| roster.rank_word(local_rank, which);
        word(RankWord::Notice).compare_exchange(0, BEING_WRITTEN, SeqCst, SeqCst).ok()?;
        let (notice, mut wait) = (Self { roster: roster.clone(), local_rank }, describe());
        let encode = |wait: &Wait| postcard::to_slice(wait, &mut [0; NOTICE_BYTES]).map(|bytes| bytes.to_vec()).ok();
        while encode(&wait).is_none() && (wait.needs.pop().is_some() || wait.site.take().is_some()) {}
        roster.write_notice(local_rank, &encode(&wait)?).ok()?;
        word(RankWord::Notice).store(word(RankWord::Looks).fetch_add(1, SeqCst) + BEING_WRITTEN + 1, SeqCst);
        Some(notice)
    }

    /// Says that the rank has once more looked everywhere, and found nothing.
    pub fn renew(&self) {
        self.roster.rank_word(self.local_rank, RankWord::Looks).fetch_add(1, SeqCst);
    }
}

impl Drop for Notice {
    fn drop(&mut self) {
        self.roster.rank_word(self.local_rank, RankWord::Notice).store(0, SeqCst);
    }
}

impl Roster {
    /// `balance` is the frames that the rank has sent by a network, less those that it has received so, modulo 2^64.
    pub fn set_balance(&self, local_rank: usize, balance: u64) {
        self.rank_word(local_rank, RankWord::Balance).store(balance, SeqCst);
    }

    fn notice_number(&self, local_rank: usize) -> Option<u64> {
        Some(self.rank_word(local_rank, RankWord::Notice).load(SeqCst)).filter(|&number| number > BEING_WRITTEN)
    }

    pub fn wait_of(&self, local_rank: usize) -> Option<Wait> {
        let (number, bytes) = (self.notice_number(local_rank)?, self.read_notice(local_rank).ok()?);
        postcard::from_bytes(&bytes).ok().filter(|_| self.notice_number(local_rank) == Some(number))
    }
}

/// What a host tells the inquest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum News {
    /// Each of its ranks has a notice, or has ended.
    Still,
    Stirred,
    /// In answer to that survey: they have stayed so, and have all looked afresh.
    Stuck {
        survey: u32,
        waits: Vec<(u32, Wait)>,
        balance: u64,
    },
}

/// Watches one host's ranks.
#[derive(Default)]
pub struct Vigil {
    /// By local rank, while the host is still.
    notices: Option<Vec<u64>>,
    /// With how many looks each rank had made when it began.
    survey: Option<(u32, Vec<u64>)>,
}

impl Vigil {
    /// A rank renews its notice this often, so there is no use in looking more often.
    pub const PERIOD: Duration = Duration::from_millis(250);

    pub fn begin_survey(&mut self, roster: &Roster, survey: u32) {
        self.survey = self.notices.is_some().then(|| (survey, Self::words(roster, RankWord::Looks).collect()));
    }

    fn words(roster: &Roster, which: RankWord) -> impl Iterator<Item = u64> {
        (0..roster.ranks().len()).map(move |rank| roster.rank_word(rank, which).load(SeqCst))
    }

    /// `has_ended` is given a local rank.
    pub fn look(&mut self, roster: &Roster, has_ended: impl Fn(usize) -> bool) -> Option<News> {
        // The first look that ends after the survey began may have begun before it.
        let has_looked = |(rank, (looks, before)): (usize, (u64, &u64))| looks >= before + 2 || has_ended(rank);
        let is_over = |(_, before): &mut (_, Vec<_>)| {
            Self::words(roster, RankWord::Looks).zip(&*before).enumerate().all(has_looked)
        };
        let answer = self.survey.take_if(is_over).map(|(survey, _)| {
            let wait =
                |(local_rank, &rank)| Some((rank, roster.wait_of(local_rank).filter(|_| !has_ended(local_rank))?));
            let waits = roster.ranks().iter().enumerate().filter_map(wait).collect();
            News::Stuck { survey, waits, balance: Self::words(roster, RankWord::Balance).fold(0, u64::wrapping_add) }
        });
        // Read last, these vouch for all that was read above.
        let number = |rank| if has_ended(rank) { Some(ENDED) } else { roster.notice_number(rank) };
        let notices: Option<Vec<_>> = (0..roster.ranks().len()).map(number).collect();
        if notices == self.notices {
            answer
        } else if self.notices.is_some() {
            *self = Self::default();
            Some(News::Stirred)
        } else {
            self.notices = notices;
            Some(News::Still)
        }
    }
}

/// A job in which only idle threads could still help is reported once it has stayed so for this long.
const TIME_FOR_THREADS: Duration = Duration::from_secs(10);

#[derive(Debug, PartialEq)]
pub enum Finding {
    /// Every vigil is to begin this survey.
    Survey(u32),
    /// This and the next have the report.
    Proven(String),
    Likely(String),
}

/// Hears from all of a job's vigils.
#[derive(Default)]
pub struct Inquest {
    hosts: usize,
    still: BTreeSet<usize>,
    survey: u32,
    answers: usize,
    waits: Vec<(u32, Wait)>,
    balance: u64,
    likely_since: Option<Instant>,
    has_warned: bool,
}

impl Inquest {
    /// `hosts` counts those that have ranks.
    pub fn new(hosts: usize) -> Self {
        Self { hosts, ..Self::default() }
    }

    pub fn hear(&mut self, host: usize, news: News) -> Option<Finding> {
        match news {
            News::Still => {
                (self.still.insert(host) && self.still.len() == self.hosts).then_some(Finding::Survey(self.survey))
            }
            News::Stirred => {
                self.still.remove(&host);
                (self.survey, self.answers, self.balance) = (self.survey.wrapping_add(1), 0, 0);
                (self.waits, self.likely_since) = Default::default();
                None
            }
            News::Stuck { survey, waits, balance } if survey == self.survey => {
                self.waits.extend(waits);
                (self.answers, self.balance) = (self.answers + 1, self.balance.wrapping_add(balance));
                (self.answers == self.hosts && self.balance == 0).then_some(())?;
                let hope = self.waits.iter().map(|(_, wait)| wait.hope).max()?;
                self.likely_since = (hope == Hope::OtherThreads).then(Instant::now);
                (hope == Hope::None).then(|| Finding::Proven(report::deadlock(&self.waits, hope)))
            }
            News::Stuck { .. } => None,
        }
    }

    /// Call it now and then.
    pub fn keep_time(&mut self) -> Option<Finding> {
        self.likely_since.take_if(|since| since.elapsed() > TIME_FOR_THREADS && !self.has_warned)?;
        self.has_warned = true;
        Some(Finding::Likely(report::deadlock(&self.waits, Hope::OtherThreads)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::HostMap;

    fn pin(roster: &Arc<Roster>, rank: usize, hope: Hope) -> Notice {
        let needs = vec!["x".repeat(NOTICE_BYTES / 3); 4];
        Notice::pin(roster, rank, || Wait { call: "MPI_Recv".into(), site: None, needs, awaited: None, hope }).unwrap()
    }

    #[test]
    fn a_host_is_stuck_only_once_every_rank_has_looked_afresh_under_the_same_notice() {
        let (roster, mut vigil) = (Arc::new(Roster::create(1, HostMap::even(1, 3), 0, 1).unwrap()), Vigil::default());
        let look = |vigil: &mut Vigil| vigil.look(&roster, |rank| rank == 2);
        let first = pin(&roster, 0, Hope::None);
        assert_eq!(look(&mut vigil), None);
        let second = pin(&roster, 1, Hope::None);
        assert_eq!(look(&mut vigil), Some(News::Still));
        drop(second);
        let second = pin(&roster, 1, Hope::None);
        assert_eq!([look(&mut vigil), look(&mut vigil)], [Some(News::Stirred), Some(News::Still)]);
        vigil.begin_survey(&roster, 7);
        [&first, &first, &first, &second].into_iter().for_each(Notice::renew);
        assert_eq!(look(&mut vigil), None);
        second.renew();
        let Some(News::Stuck { survey: 7, waits, balance: 0 }) = look(&mut vigil) else { panic!("it is stuck") };
        assert_eq!(waits.iter().map(|(rank, wait)| (*rank, wait.needs.len())).collect::<Vec<_>>(), [(0, 2), (1, 2)]);
    }

    #[test]
    fn a_proof_needs_every_host_in_one_survey_with_no_frame_in_flight_and_no_hope() {
        let stuck = |survey, balance, hope| {
            let wait = Wait { call: "MPI_Recv".into(), site: None, needs: Vec::new(), awaited: None, hope };
            News::Stuck { survey, waits: vec![(0, wait)], balance }
        };
        for (second, is_proven) in [
            (stuck(1, u64::MAX, Hope::None), true),
            (stuck(0, u64::MAX, Hope::None), false),
            (stuck(1, 0, Hope::None), false),
            (stuck(1, u64::MAX, Hope::OtherThreads), false),
            (stuck(1, u64::MAX, Hope::Outside), false),
        ] {
            let mut inquest = Inquest::new(2);
            let heard = [
                (0, News::Still),
                (0, News::Stirred),
                (1, News::Still),
                (0, News::Still),
                (0, stuck(1, 1, Hope::None)),
            ];
            assert_eq!(
                heard.map(|(host, news)| inquest.hear(host, news)),
                [None, None, None, Some(Finding::Survey(1)), None]
            );
            assert_eq!(matches!(inquest.hear(1, second), Some(Finding::Proven(_))), is_proven);
        }
    }
}
