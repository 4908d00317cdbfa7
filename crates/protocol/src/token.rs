//! The one word that names why a job is refused or blocked.

use std::fmt;
use std::sync::LazyLock;

use quota_policy::Map;
use quota_policy::limit::{Limit, Scope};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Token {
    Limit {
        scope: Scope,
        limit: Word,
        soft: bool,
        too_large: bool,
    },
    NoRule,
    NoAccount,
    BadPolicy,
    /// The job cannot be judged yet: its owner is unknown, or the plugin is not ready.
    Checking,
}

/// [`Limit::token`], which leaves out the name of a GPU type or a licence. It is an index, as every
/// blocked job has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Word(u8);

impl Word {
    pub fn of(limit: Limit) -> Self {
        Self::spelt(limit.token())
    }

    fn spelt(word: &str) -> Self {
        Self(Limit::tokens().take_while(|it| *it != word).count() as u8)
    }
}

impl Token {
    pub fn all() -> impl Iterator<Item = Self> {
        let flags = [(false, false), (true, false), (false, true)];
        Scope::ALL
            .into_iter()
            .flat_map(|scope| Limit::tokens().map(move |limit| (scope, Word::spelt(limit))))
            .flat_map(move |(scope, limit)| {
                flags.map(|(soft, too_large)| Self::Limit { scope, limit, soft, too_large })
            })
            .chain([Self::NoRule, Self::NoAccount, Self::BadPolicy, Self::Checking])
    }

    /// As the REASON in `squeue`, where no sentence follows to say that the job is too large.
    pub fn reason(self) -> String {
        match self {
            Self::Limit { too_large: true, .. } => format!("{self}TooLarge"),
            _ => self.to_string(),
        }
    }

    pub fn from_reason(text: &str) -> Option<Self> {
        static BY_REASON: LazyLock<Map<String, Token>> =
            LazyLock::new(|| Token::all().map(|token| (token.reason(), token)).collect());
        BY_REASON.get(text).copied()
    }
}

impl fmt::Display for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Limit { scope, limit, soft, .. } => {
                let soft = if soft { "Soft" } else { "" };
                let limit = Limit::tokens().nth(limit.0.into()).unwrap_or_default();
                write!(f, "Quota{}{limit}{soft}", scope.token())
            }
            Self::NoRule => f.write_str("QuotaNoRule"),
            Self::NoAccount => f.write_str("QuotaNoAccount"),
            Self::BadPolicy => f.write_str("QuotaBadPolicy"),
            Self::Checking => f.write_str("QuotaChecking"),
        }
    }
}
