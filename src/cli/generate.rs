//! `fatlint generate`.

use std::io::{self, Write};

use anyhow::Result;
use clap::{Args, Subcommand, ValueEnum};

use super::arguments::Arguments;
use super::output::Terminal;
use crate::rules::Rule;

const EXAMPLES: &str = "\
Examples:
  fatlint generate cmake > cmake/Fatlint.cmake
  fatlint generate completions bash > ~/.local/share/bash-completion/completions/fatlint
  fatlint generate man > fatlint.1";

/// Print the CMake module, shell completions, the man page or the JSON schema
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Generate {
    #[command(subcommand)]
    what: What,
}

#[derive(Subcommand)]
enum What {
    /// The CMake module that defines fatlint_check()
    Cmake,
    /// Completions for a shell
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// The man page
    Man,
    /// The JSON Schema of a command's `--format json`
    Schema {
        #[arg(default_value = "check", ignore_case = true)]
        of: Query,
    },
    /// The reference of all rules, in Markdown
    Rules,
}

#[derive(Clone, Copy, ValueEnum)]
enum Query {
    Check,
    Support,
    Why,
    List,
    Diff,
}

impl Query {
    fn schema(self) -> &'static str {
        match self {
            Self::Check => include_str!("../../docs/report.schema.json"),
            Self::Support => include_str!("../../docs/support.schema.json"),
            Self::Why => include_str!("../../docs/why.schema.json"),
            Self::List => include_str!("../../docs/list.schema.json"),
            Self::Diff => include_str!("../../docs/diff.schema.json"),
        }
    }
}

impl Generate {
    pub fn run(self, terminal: &Terminal) -> Result<u8> {
        terminal.write(|out| match self.what {
            What::Cmake => out.write_all(include_bytes!("Fatlint.cmake")),
            What::Schema { of } => out.write_all(of.schema().as_bytes()),
            What::Completions { shell } => {
                // clap_complete panics if its writer fails.
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Arguments::definition(), "fatlint", &mut script);
                out.write_all(&script)
            }
            What::Man => man_page(out),
            What::Rules => rule_reference(out),
        })?;
        Ok(0)
    }
}

/// One page, with a section for each command.
fn man_page(out: &mut dyn Write) -> io::Result<()> {
    let definition = Arguments::definition();
    let whole = clap_mangen::Man::new(definition.clone());
    whole.render_title(out)?;
    whole.render_name_section(out)?;
    whole.render_synopsis_section(out)?;
    whole.render_description_section(out)?;
    whole.render_options_section(out)?;
    for command in definition.get_subcommands() {
        let (page, mut body) = (
            clap_mangen::Man::new(command.clone().bin_name(format!("fatlint {}", command.get_name()))),
            Vec::new(),
        );
        page.render_synopsis_section(&mut body)?;
        page.render_description_section(&mut body)?;
        page.render_options_section(&mut body)?;
        writeln!(out, ".SH \"FATLINT {}\"", command.get_name().to_uppercase())?;
        out.write_all(String::from_utf8_lossy(&body).replace("\n.SH ", "\n.SS ").as_bytes())?;
    }
    let examples = definition.get_after_help().map(ToString::to_string).unwrap_or_default();
    writeln!(
        out,
        ".SH EXAMPLES\n.nf\n{}\n.fi",
        examples.trim_start_matches("Examples:\n").replace('-', "\\-")
    )
}

fn rule_reference(out: &mut dyn Write) -> io::Result<()> {
    writeln!(out, "# Rules\n\n`fatlint generate rules` makes this page from the pages in `src/rules/`.\n")?;
    writeln!(out, "| Rule | Default | Fires when |\n|---|---|---|")?;
    for rule in Rule::ALL {
        writeln!(out, "| [`{rule}`](#{rule}) | {} | {} |", rule.default_severity().name(), rule.summary())?;
    }
    Rule::ALL.iter().try_for_each(|rule| write!(out, "\n#{}", rule.page().replace("\n## ", "\n### ")))
}
