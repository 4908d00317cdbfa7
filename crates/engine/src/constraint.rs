//! The text of `--constraint`, as far as it rules nodes in or out.

/// A constraint made of names and only one of `&` and `|`, or else one that we do not try to read.
pub struct Constraint<'a> {
    text: &'a str,
}

impl<'a> Constraint<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text }
    }

    /// Whether [`Self::allows`] is exact, and not just never wrongly false.
    fn is_plain(&self) -> bool {
        let mixed = self.text.contains('|') && self.text.contains(['&', ',']);
        !mixed && !self.text.contains(['[', '(', '*', '!'])
    }

    pub fn allows(&self, features: &[String]) -> bool {
        let has = |name: &str| features.iter().any(|feature| feature == name);
        if !self.is_plain() {
            true
        } else if self.text.contains('|') {
            self.text.split('|').any(has)
        } else {
            self.text.split(['&', ',']).filter(|name| !name.is_empty()).all(has)
        }
    }
}
