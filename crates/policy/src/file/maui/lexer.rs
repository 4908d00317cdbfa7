//! Splits a Maui file into statements of words.

use std::ops::Range;

pub enum Statement<'a> {
    Include(Include<'a>),
    /// `#include file`, which is only a comment.
    Miscased(Range<usize>),
    Words(Vec<Word<'a>>),
}

pub struct Include<'a> {
    pub file: &'a str,
    pub span: Range<usize>,
    /// Elsewhere on a line it may be prose, which names no file.
    pub starts_line: bool,
}

/// `NAME`, `NAME[index]`, a value, `=` or `,`.
pub struct Word<'a> {
    pub text: &'a str,
    pub span: Range<usize>,
}

impl<'a> Word<'a> {
    /// The keyword in capitals, and what stands between its brackets.
    pub fn keyword(&self) -> (String, Option<&'a str>) {
        let (name, index) = match self.text.split_once('[') {
            Some((name, index)) => (name.trim_end(), index.strip_suffix(']').map(str::trim)),
            None => (self.text, None),
        };
        (name.to_ascii_uppercase(), index)
    }
}

pub fn statements(text: &str) -> Vec<Statement<'_>> {
    let mut statements = Vec::new();
    let mut words = Vec::new();
    let mut offset = 0;
    for line in text.split_inclusive('\n') {
        let (code, comment) = line.split_once('#').unwrap_or((line, ""));
        let continued = code.trim_end().strip_suffix('\\');
        split(continued.unwrap_or(code), offset, &mut words);
        // One line of a continued statement may be commented out.
        let only_comment = code.trim().is_empty() && line.contains('#');
        if continued.is_none() && !only_comment {
            statements.push(Statement::Words(std::mem::take(&mut words)));
        }
        let span = |start| offset + start..offset + line.trim_end().len();
        if let Some((before, after)) = line.split_once("#INCLUDE") {
            let (file, starts_line) =
                (after.split('#').next().unwrap_or(after), before.trim().is_empty());
            if file.starts_with(char::is_whitespace) {
                let (file, span) = (file.trim().trim_matches('"'), span(before.len()));
                statements.push(Statement::Include(Include { file, span, starts_line }));
            }
        } else if only_comment && is_miscased_include(comment) {
            statements.push(Statement::Miscased(span(code.len())));
        }
        offset += line.len();
    }
    statements.push(Statement::Words(words));
    statements
}

fn is_miscased_include(comment: &str) -> bool {
    let Some((keyword, rest)) = comment.split_once(char::is_whitespace) else { return false };
    let file = rest.split('#').next().unwrap_or(rest).trim();
    // "#include the new nodes here" is prose.
    keyword.eq_ignore_ascii_case("INCLUDE")
        && (file.starts_with('"') || file.split_whitespace().count() == 1)
}

fn split<'a>(code: &'a str, offset: usize, words: &mut Vec<Word<'a>>) {
    let mut rest = code.trim_start();
    while let Some(first) = rest.chars().next() {
        let through = |closer| rest[1..].find(closer).map_or(rest.len(), |at| at + 2);
        let length = match first {
            '=' | ',' => 1,
            '(' => remark_length(rest),
            '"' => through('"'),
            _ => word_length(rest),
        };
        let (text, start) = (&rest[..length], offset + code.len() - rest.len());
        if !(first == '(' && text.ends_with(')')) {
            words.push(Word { text, span: start..start + length });
        }
        rest = rest[length..].trim_start();
    }
}

fn remark_length(text: &str) -> usize {
    let mut depth = 0;
    let closes = |c| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth == 0
    };
    text.find(closes).map_or(text.len(), |at| at + 1)
}

fn word_length(text: &str) -> usize {
    let end = text.char_indices().skip(1).find(|(_, c)| c.is_whitespace() || "=,[(".contains(*c));
    let end = end.map_or(text.len(), |(at, _)| at);
    match text[end..].trim_start().starts_with('[') {
        true => text[end..].find(']').map_or(text.len(), |at| end + at + 1),
        false => end,
    }
}
