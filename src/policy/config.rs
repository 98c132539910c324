//! `fatlint.toml`, and `[tool.fatlint]` in `pyproject.toml`.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::Deserialize;
use toml::Spanned;

use super::{Allowance, Level, Policy};
use crate::error::Error;
use crate::glob::{self, PathGlob};
use crate::gpu::{Driver, Gpu, Release};
use crate::{input, text};

/// A project's settings.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Config {
    /// The file that they were read from.
    pub path: Option<PathBuf>,
    /// The GPUs that it names.
    pub gpus: Vec<Gpu>,
    /// Whether `native` is among them.
    pub native_gpus: bool,
    /// The oldest ROCm release to support.
    pub rocm: Option<Release>,
    /// The oldest NVIDIA driver to support.
    pub cuda: Option<Driver>,
    /// What to leave out of the input.
    pub exclude: Vec<PathGlob>,
    /// The baseline file, resolved against the config file's folder.
    pub baseline: Option<PathBuf>,
    /// The rule levels and allowances.
    pub policy: Policy,
}

#[derive(Deserialize, Default)]
#[serde(deny_unknown_fields, rename_all = "kebab-case", default)]
struct Written {
    gpus: Option<Spanned<OneOrMany>>,
    rocm: Option<Spanned<toml::Value>>,
    cuda: Option<Spanned<toml::Value>>,
    exclude: Option<Spanned<OneOrMany>>,
    baseline: Option<PathBuf>,
    deny_warnings: bool,
    rules: BTreeMap<Spanned<String>, Spanned<String>>,
    allow: Vec<Spanned<WrittenAllowance>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string or a list of strings")]
enum OneOrMany {
    One(String),
    Many(Vec<String>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WrittenAllowance {
    rule: Option<Spanned<String>>,
    path: Option<Spanned<String>>,
    name: Option<Spanned<String>>,
    target: Option<Spanned<String>>,
    reason: String,
}

#[derive(Deserialize)]
struct PyProject {
    tool: Option<Tools>,
}

#[derive(Deserialize)]
struct Tools {
    fatlint: Option<Written>,
}

impl Config {
    /// The settings of the nearest project: in `folder` or above it, the first `fatlint.toml`, or
    /// `pyproject.toml` with a `[tool.fatlint]` table.
    ///
    /// # Errors
    /// As for [`Config::load`].
    pub fn find(folder: &Path) -> Result<Option<Self>, Error> {
        let paths = folder
            .ancestors()
            .flat_map(|folder| ["fatlint.toml", "pyproject.toml"].map(|name| folder.join(name)));
        paths.filter(|path| path.is_file()).find_map(|path| Self::read(&path).transpose()).transpose()
    }

    /// Reads one config file.
    ///
    /// # Errors
    /// If it cannot be read, or has an unknown key or a wrong value. The message gives the line.
    pub fn load(path: &Path) -> Result<Self, Error> {
        Self::read(path)?.ok_or_else(|| Error(format!("{}: it has no [tool.fatlint] table", path.display())))
    }

    fn read(path: &Path) -> Result<Option<Self>, Error> {
        let bytes = input::map_file(path)
            .map_err(|error| Error(format!("{}: cannot read it: {error}", path.display())))?;
        let text = text::decode(&bytes);
        let is_pyproject = path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("pyproject.toml"));
        // Another project's syntax error is not ours to report.
        if is_pyproject && !text.contains("fatlint") {
            return Ok(None);
        }
        let written = if is_pyproject {
            toml::from_str(&text).map(|project: PyProject| project.tool.and_then(|tools| tools.fatlint))
        } else {
            toml::from_str(&text).map(Some)
        };
        let file = ConfigFile {
            path,
            text: &text,
            line_ends: memchr::memchr_iter(b'\n', text.as_bytes()).collect(),
        };
        let written = written.map_err(|error| {
            file.error(error.span().unwrap_or_default().start, error.message().replace("field", "key"))
        })?;
        written.map(|written| file.config(written)).transpose()
    }
}

struct ConfigFile<'s> {
    path: &'s Path,
    text: &'s str,
    line_ends: Vec<usize>,
}

impl ConfigFile<'_> {
    fn place(&self, offset: usize) -> String {
        let line = 1 + self.line_ends.partition_point(|end| *end < offset);
        format!("{}:{line}", self.path.display())
    }

    fn error(&self, offset: usize, cause: impl Display) -> Error {
        Error(format!("{}: {cause}", self.place(offset)))
    }

    fn value<T, U, E: Display>(
        &self,
        written: &Spanned<T>,
        parse: impl FnOnce(&T) -> Result<U, E>,
    ) -> Result<U, Error> {
        parse(written.get_ref()).map_err(|cause| self.error(written.span().start, cause))
    }

    /// Taken as typed, because as a number 6.10 would be 6.1.
    fn version<V: FromStr<Err = Error>>(&self, written: &Spanned<toml::Value>) -> Result<V, Error> {
        self.value(written, |value| value.as_str().unwrap_or(&self.text[written.span()]).parse())
    }

    fn config(&self, written: Written) -> Result<Config, Error> {
        let mut config = Config { path: Some(self.path.into()), ..Config::default() };
        if let Some(gpus) = &written.gpus {
            (config.gpus, config.native_gpus) = self.value(gpus, |gpus| match gpus {
                OneOrMany::One(list) => Gpu::parse_list_with_native(list),
                OneOrMany::Many(lists) => Gpu::parse_list_with_native(&lists.join(",")),
            })?;
        }
        config.rocm = written.rocm.as_ref().map(|release| self.version(release)).transpose()?;
        config.cuda = written.cuda.as_ref().map(|driver| self.version(driver)).transpose()?;
        if let Some(exclude) = &written.exclude {
            config.exclude = self.value(exclude, |globs| match globs {
                OneOrMany::One(glob) => glob.parse().map(|glob| vec![glob]),
                OneOrMany::Many(globs) => globs.iter().map(|glob| glob.parse()).collect(),
            })?;
        }
        config.baseline = written.baseline.map(|path| self.path.parent().unwrap_or(Path::new("")).join(path));
        config.policy.deny_warnings = written.deny_warnings;
        for (rule, level) in &written.rules {
            config.policy.levels.insert(
                self.value(rule, |rule| rule.parse())?,
                self.value(level, |level| parse_level(level))?,
            );
        }
        config.policy.allowances =
            written.allow.iter().map(|allowance| self.allowance(allowance)).collect::<Result<_, _>>()?;
        Ok(config)
    }

    fn allowance(&self, spanned: &Spanned<WrittenAllowance>) -> Result<Allowance, Error> {
        let (written, start) = (spanned.get_ref(), spanned.span().start);
        if written.reason.trim().is_empty() {
            return Err(self.error(start, "an allowance needs a reason"));
        }
        if [&written.rule, &written.path, &written.name, &written.target].iter().all(|part| part.is_none()) {
            return Err(self.error(start, "an allowance needs a rule, a path, a name or a target"));
        }
        // C++ names are full of brackets and braces, so only `*` and `?` are special in them.
        let name_pattern = |name: &String| {
            glob::parsed(&globset::escape(name.trim()).replace("[*]", "*").replace("[?]", "?"))
        };
        let target_pattern = |typed: &String| {
            let pattern = match typed.parse::<Gpu>() {
                Ok(gpu) if gpu.is_product() => gpu.target().to_string(),
                _ => typed.trim().to_lowercase(),
            };
            glob::compiled(glob::parsed(&pattern)?)
        };
        Ok(Allowance {
            rule: written.rule.as_ref().map(|rule| self.value(rule, |rule| rule.parse())).transpose()?,
            path: written.path.as_ref().map(|path| self.value(path, |path| path.parse())).transpose()?,
            name: written.name.as_ref().map(|name| self.value(name, name_pattern)).transpose()?,
            target: written.target.as_ref().map(|target| self.value(target, target_pattern)).transpose()?,
            description: format!("{} ({})", self.place(start), written.reason.trim()),
        })
    }
}

fn parse_level(level: &str) -> Result<Level, String> {
    match level.trim().to_lowercase().as_str() {
        "allow" | "off" => Ok(Level::Allow),
        "warn" | "warning" => Ok(Level::Warn),
        "deny" | "error" => Ok(Level::Deny),
        _ => Err(format!("unknown level `{level}`; expected allow, warn or deny")),
    }
}
