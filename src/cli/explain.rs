//! `fatlint explain`.

use anyhow::Result;
use clap::Args;

use super::output::Terminal;
use crate::rules::Rule;

/// Print a rule's page, or list the rules
#[derive(Args)]
#[command(after_help = "Examples:\n  fatlint explain\n  fatlint explain missing-kernel")]
pub struct Explain {
    /// The rule, as a finding names it
    rule: Option<Rule>,
}

impl Explain {
    pub fn run(self, terminal: &Terminal) -> Result<u8> {
        if let Some(rule) = self.rule {
            return terminal.write(|out| out.write_all(rule.page().as_bytes())).map(|()| 0);
        }
        let rows = Rule::ALL.iter().map(|rule| [rule.name(), rule.default_severity().name(), rule.summary()]);
        let rows: Vec<Vec<String>> = [["rule", "default", "fires when"]]
            .into_iter()
            .chain(rows)
            .map(|row| row.map(String::from).into())
            .collect();
        let mut page = terminal.page();
        page.table("", &rows);
        terminal.print(&page).map(|()| 0)
    }
}
