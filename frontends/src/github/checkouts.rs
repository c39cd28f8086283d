//! How much of a repository's history the `actions/checkout` steps of some files ask for.

use std::collections::BTreeSet;

use super::reference::Reference;
use crate::{
    Diagnostics, Source,
    yaml::{self, Yaml},
};

#[derive(Debug, Default)]
pub struct Checkouts {
    /// One asks for more than the run's own commit.
    pub need_history: bool,
    /// The refs that they name.
    pub refs: BTreeSet<String>,
    /// One computes its `ref`, which may then be any of the run's inputs too.
    pub compute_ref: bool,
}

impl Checkouts {
    /// `files` are the texts of workflows and actions. Any other is passed over.
    pub fn of<'a>(files: impl IntoIterator<Item = &'a str>) -> Self {
        let load = |text| yaml::load(&Source::new("workflow.yml", text), &mut Diagnostics::default());
        let files: Vec<Yaml> = files.into_iter().filter_map(load).collect();
        let mut parts: Vec<&Yaml> = files.iter().collect();
        let mut checkouts = Self::default();
        let mut words = Vec::new();
        while let Some(part) = parts.pop() {
            checkouts.add(part);
            words.extend(part.text());
            parts.extend(part.list().into_iter().flatten());
            parts.extend(part.map().into_iter().flatten().map(|(_, entry)| &entry.value));
        }
        // A computed ref may be a value of a matrix, an input's default, or a caller's `with`.
        if checkouts.compute_ref {
            checkouts.refs.extend(words.into_iter().map(str::to_owned));
        }
        checkouts
    }

    fn add(&mut self, step: &Yaml) {
        let uses = field(step, "uses").and_then(Yaml::text).and_then(|uses| Reference::parse(uses.trim()));
        if !matches!(uses, Some(Reference::Remote { repository, .. }) if repository.eq_ignore_ascii_case("actions/checkout"))
        {
            return;
        }
        let Some(with) = field(step, "with").filter(|with| !with.is_null()) else { return };
        let input = |name| field(with, name).filter(|value| !value.is_null()).and_then(Yaml::text).unwrap_or_default();
        let git_ref = input("ref").trim();
        self.compute_ref |= with.map().is_none() || git_ref.contains("${{");
        self.refs.extend((!git_ref.is_empty()).then(|| git_ref.to_owned()));
        self.need_history |= self.compute_ref
            || !git_ref.is_empty()
            || !matches!(input("fetch-depth"), "" | "1")
            || !matches!(&*input("fetch-tags").to_lowercase(), "" | "false");
    }
}

fn field<'y>(yaml: &'y Yaml, key: &str) -> Option<&'y Yaml> {
    yaml.map()?.iter().find(|(name, _)| name.eq_ignore_ascii_case(key)).map(|(_, entry)| &entry.value)
}
