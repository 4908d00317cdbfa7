//! Grants.

use quota_protocol::answer::GrantRow;
use quota_protocol::grant::Granted;
use quota_protocol::time;

use super::{columns, diff, limits, wrap};

/// As in `grant 3 to user alice in partition gpu: gpus=8`.
pub fn grant(grant: &GrantRow) -> String {
    format!("grant {} to {}: {}", grant.id, holder(grant), limits(&grant.limits))
}

pub fn granted(Granted { grant: row, stored, replaces, diff: effect, .. }: &Granted) -> String {
    let what = match stored {
        true => format!("Gave {}", grant(row)),
        false => format!("Would give {}: {}", holder(row), limits(&row.limits)),
    };
    let before =
        if replaces.is_empty() { String::new() } else { format!(" (was {})", limits(replaces)) };
    let effect = effect.as_ref().map(diff).unwrap_or_default();
    format!("{what}{before}, until {}.\n{effect}", time::show(row.until))
}

pub fn grants(grants: &[GrantRow], header: bool) -> String {
    if grants.is_empty() {
        return if header { "No grants.\n".to_owned() } else { String::new() };
    }
    let cells = |it: &GrantRow| {
        let (until, note) = (time::show(it.until), it.note.clone().unwrap_or_default());
        [it.id.to_string(), holder(it), limits(&it.limits), until, it.given_by.clone(), note]
    };
    columns(
        header.then_some(["ID", "FOR", "LIMITS", "UNTIL", "BY", "NOTE"]),
        grants.iter().map(cells),
    )
}

/// For under the usage table.
pub(super) fn footnote(row: &GrantRow) -> String {
    let note = row.note.as_ref().map(|note| format!(" ({note})")).unwrap_or_default();
    wrap(&format!("By {}, until {}{note}", grant(row), time::show(row.until)), "")
}

fn holder(grant: &GrantRow) -> String {
    let area = grant.area().map(|area| format!(" in {area}")).unwrap_or_default();
    format!("{} {}{area}", grant.scope.key(), grant.name)
}
