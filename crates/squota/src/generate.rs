//! Man pages and completions: squota(1) from the command line, quota.toml(5) from the manual.

use std::fs;
use std::path::Path;

use anyhow::Result;
use clap::{Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::Man;
use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};

use crate::cli::Cli;

const POLICY_REFERENCE: &str = include_str!("../../../docs/policy.md");

const CLOSING_SECTIONS: &str = "\
.SH ENVIRONMENT
.TP\nSLURM_CONF\nWhere slurm.conf is. The policy lies beside it.
.TP\nSBATCH_ACCOUNT, SBATCH_PARTITION\nA query is an sbatch \\-\\-test\\-only. Set these if another job_submit plugin demands them.
.TP\nNO_COLOR\nTurns colours off.
.SH \"EXIT STATUS\"
0 on success, 1 on failure or a faulty policy, 2 for a wrong command line.
.SH \"SEE ALSO\"
quota.toml(5), squeue(1), sbatch(1)
";

pub fn run(folder: &Path) -> Result<()> {
    for name in ["man1", "man5", "completions"] {
        fs::create_dir_all(folder.join(name))?;
    }
    fs::write(folder.join("man1/squota.1"), command_page()?)?;
    fs::write(folder.join("man5/quota.toml.5"), policy_page())?;
    for shell in [Shell::Bash, Shell::Fish, Shell::Zsh] {
        clap_complete::generate_to(
            shell,
            &mut Cli::command(),
            "squota",
            folder.join("completions"),
        )?;
    }
    Ok(())
}

/// One page for all the commands, as Slurm's tools have.
fn command_page() -> Result<String> {
    let mut root = Cli::command().disable_help_subcommand(true);
    root.build();
    let (man, mut page) = (Man::new(root.clone()), Vec::new());
    man.render_title(&mut page)?;
    man.render_name_section(&mut page)?;
    man.render_synopsis_section(&mut page)?;
    man.render_description_section(&mut page)?;
    man.render_options_section(&mut page)?;
    Ok(String::from_utf8(page)? + ".SH COMMANDS\n" + &subcommands(&root)? + CLOSING_SECTIONS)
}

fn subcommands(parent: &Command) -> Result<String> {
    let mut text = String::new();
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        if command.has_subcommands() {
            text += &subcommands(command)?;
            continue;
        }
        let own =
            command.clone().mut_args(|arg| if arg.is_global_set() { arg.hide(true) } else { arg });
        let (man, mut body) = (Man::new(own.clone()), Vec::new());
        man.render_description_section(&mut body)?;
        man.render_options_section(&mut body)?;
        let usage = own.clone().render_usage().to_string();
        text += &format!(".SS {}\n", escape(usage.trim_start_matches("Usage: ")));
        let body = String::from_utf8(body)?;
        text.extend(body.split_inclusive('\n').filter(|line| !line.starts_with(".SH")));
    }
    Ok(text)
}

fn policy_page() -> String {
    let mut page = format!(
        ".TH quota.toml 5 \"\" \"squota {}\"\n.SH NAME\nquota.toml \\- the policy of slurm-quota\n.SH DESCRIPTION",
        env!("CARGO_PKG_VERSION")
    );
    let (mut column, mut item) = (0, None);
    let body = POLICY_REFERENCE.split_once('\n').map_or("", |(_title, body)| body);
    let mut in_table_head = false;
    for event in Parser::new_ext(body, Options::ENABLE_TABLES) {
        page += &match event {
            Event::Start(Tag::TableHead) | Event::End(TagEnd::TableHead) => {
                in_table_head = !in_table_head;
                continue;
            }
            _ if in_table_head => continue,
            Event::Start(Tag::Heading { level: HeadingLevel::H2, .. }) => "\n.SH ".to_owned(),
            Event::Start(Tag::Heading { .. }) => "\n.SS ".to_owned(),
            Event::Start(Tag::Paragraph) => "\n.PP\n".to_owned(),
            Event::Start(Tag::CodeBlock(_)) => "\n.IP\n.nf\n".to_owned(),
            Event::End(TagEnd::CodeBlock) => "\n.fi".to_owned(),
            Event::Start(Tag::List(first)) => {
                item = first;
                continue;
            }
            Event::Start(Tag::Item) => match item.as_mut() {
                Some(number) => format!("\n.IP {}. 3\n", std::mem::replace(number, *number + 1)),
                None => "\n.IP \\(bu 3\n".to_owned(),
            },
            Event::Start(Tag::TableRow) => {
                column = 0;
                continue;
            }
            // A row becomes a term and its definition.
            Event::Start(Tag::TableCell) => {
                column += 1;
                if column == 1 { "\n.TP\n" } else { "\n" }.to_owned()
            }
            Event::Start(Tag::Strong | Tag::Emphasis) => "\\fI".to_owned(),
            Event::End(TagEnd::Strong | TagEnd::Emphasis) => "\\fR".to_owned(),
            Event::Code(code) => format!("\\fB{}\\fR", escape(&code)),
            Event::Text(text) => escape(text.trim_end_matches('\n')),
            Event::SoftBreak => "\n".to_owned(),
            _ => continue,
        };
    }
    page + "\n.SH \"SEE ALSO\"\nsquota(1), slurm.conf(5)\n"
}

fn escape(text: &str) -> String {
    let text = text.replace('\\', "\\e").replace('-', "\\-").replace('\'', "\\(aq");
    format!("\\&{}", text.replace("\n.", "\n\\&."))
}
