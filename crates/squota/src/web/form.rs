//! The fields of a query string or of a posted form, and what is wrong with them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use quota_policy::Map;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Form(Map<String, String>);

impl Form {
    pub fn parse(encoded: &[u8]) -> Self {
        Self(form_urlencoded::parse(encoded).into_owned().collect())
    }

    pub fn of<const N: usize>(fields: [(&str, &str); N]) -> Self {
        fields.into_iter().fold(Self::default(), |form, (name, value)| form.with(name, value))
    }

    /// Trimmed, and empty if there is no such field.
    pub fn get(&self, name: &str) -> &str {
        self.typed(name).trim()
    }

    pub fn typed(&self, name: &str) -> &str {
        self.0.get(name).map_or("", String::as_str)
    }

    pub fn optional(&self, name: &str) -> Option<&str> {
        Some(self.get(name)).filter(|value| !value.is_empty())
    }

    /// A field of words with commas between, each once.
    pub fn list(&self, name: &str) -> Vec<String> {
        let words = self.get(name).split(',').map(str::trim).filter(|word| !word.is_empty());
        words.collect::<quota_policy::Set<_>>().into_iter().map(str::to_owned).collect()
    }

    pub fn fields(&self) -> impl Iterator<Item = (&str, &str)> {
        let filled = self.0.iter().filter(|(_, value)| !value.is_empty());
        filled.map(|(name, value)| (name.as_str(), value.as_str()))
    }

    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.0.insert(name.to_owned(), value.to_string());
        self
    }

    pub fn encoded(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(self.fields()).finish()
    }

    /// Relative, as all pages lie in one folder.
    pub fn link(&self, page: &str) -> String {
        format!("{page}?{}", self.encoded()).trim_end_matches('?').to_owned()
    }
}

/// A form that has been sent, kept so that its review has an address.
pub struct Draft {
    pub form: Form,
    /// Why it was not carried out.
    pub setback: Option<String>,
    is_sent: AtomicBool,
}

impl Draft {
    pub fn new(form: Form, setback: Option<String>) -> Self {
        Self { form, setback, is_sent: AtomicBool::new(false) }
    }

    /// True the first time, so that a second click or a step back does nothing twice.
    pub fn claim(&self) -> bool {
        !self.is_sent.swap(true, Relaxed)
    }

    /// After a failure, so that it can be sent again.
    pub fn release(&self) {
        self.is_sent.store(false, Relaxed);
    }
}

/// What is wrong with a form, by field. The empty name is the form as a whole.
#[derive(Clone, Debug, Default)]
pub struct Mistakes(Map<String, String>);

impl Mistakes {
    pub fn one(field: &str, cause: impl ToString) -> Self {
        let mut mistakes = Self::default();
        mistakes.add(field, cause);
        mistakes
    }

    pub fn add(&mut self, field: &str, cause: impl ToString) {
        let text = self.0.entry(field.to_owned()).or_default();
        *text += &format!("{}{}", if text.is_empty() { "" } else { "; " }, cause.to_string());
    }

    /// Notes an error against a field.
    pub fn check<T>(
        &mut self,
        field: &str,
        outcome: Result<T, impl std::fmt::Display>,
    ) -> Option<T> {
        outcome.map_err(|cause| self.add(field, format!("{cause:#}"))).ok()
    }

    pub fn of(&self, field: &str) -> Option<&str> {
        self.0.get(field).map(String::as_str)
    }

    pub fn first(&self) -> Option<&str> {
        self.0.first().map(|(_, cause)| cause.as_str())
    }

    pub fn is_first(&self, field: &str) -> bool {
        self.0.get_index_of(field) == Some(0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
