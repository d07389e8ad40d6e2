//! The command line that runs a package.

use url::Url;

use super::inputs::{Inputs, Pairs, Place};
use super::schema::{Input, Package};
use crate::config::StdioEndpoint;
use crate::setup::template::Template;
use crate::upstream::is_installed;

/// The programs that a file may have run, the usual one of each registry first.
const RUNTIMES: [Runtime; 6] = [
    Runtime { registry: "npm", program: "npx", options: &["-y"] },
    Runtime { registry: "npm", program: "bunx", options: &[] },
    Runtime { registry: "pypi", program: "uvx", options: &[] },
    Runtime { registry: "oci", program: "docker", options: &["run", "-i", "--rm"] },
    Runtime { registry: "oci", program: "podman", options: &["run", "-i", "--rm"] },
    Runtime { registry: "nuget", program: "dnx", options: &["--yes"] },
];
/// After one of these, the runtime takes the name of a program in the package.
const PACKAGE_OPTIONS: [(&str, &str); 3] = [("pypi", "--from"), ("npm", "--package"), ("npm", "-p")];

pub struct Runtime {
    registry: &'static str,
    pub program: &'static str,
    /// What makes it speak on its standard streams, and ask nothing.
    options: &'static [&'static str],
}

impl Runtime {
    pub fn is_installed(&self) -> bool {
        let (args, env, inherit_env, inherited, cwd, sandbox) = Default::default();
        is_installed(&StdioEndpoint {
            command: self.program.to_owned(),
            args,
            env,
            inherit_env,
            inherited,
            cwd,
            sandbox,
        })
    }
}

impl Package {
    pub fn registry(&self) -> &str {
        if self.registry_type == "docker" { "oci" } else { &self.registry_type }
    }

    pub fn identifier(&self) -> &str {
        if self.identifier.is_empty() { &self.name } else { &self.identifier }
    }

    fn is_image(&self) -> bool {
        self.registry() == "oci"
    }

    /// An error completes a sentence about the package.
    pub fn runtime(&self) -> Result<&'static Runtime, String> {
        let mut all = RUNTIMES.iter().filter(|runtime| runtime.registry == self.registry());
        let Some(usual) = all.clone().next() else {
            return Err(match self.registry() {
                "mcpb" => "is a bundle, which toolcrib does not download and unpack".to_owned(),
                _ => "is of a registry whose packages toolcrib cannot run; it runs npm, pypi, oci and nuget"
                    .into(),
            });
        };
        let transport = self.transport["type"].as_str().or(self.transport.as_str()).unwrap_or("stdio");
        if transport != "stdio" {
            return Err(format!("listens on HTTP ({transport:.40}); start it yourself, and add its URL"));
        }
        if !self.file_sha256.is_empty() {
            return Err(format!("must be checked against a digest, which {} cannot do", usual.program));
        }
        let hinted = all.clone().find(|runtime| runtime.program == self.runtime_hint);
        let has_own_options = !self.runtime_arguments.is_empty() && !self.is_image();
        match hinted {
            None if !self.runtime_arguments.is_empty() && !self.runtime_hint.is_empty() => {
                Err(format!("has arguments for {:.40?}, which toolcrib does not run", self.runtime_hint))
            }
            _ if has_own_options => Ok(hinted.unwrap_or(usual)),
            _ => Ok(hinted
                .into_iter()
                .chain(&mut all)
                .find(|it| it.is_installed())
                .or(hinted)
                .unwrap_or(usual)),
        }
    }

    /// The command with its arguments, and its environment.
    pub fn command(&self, inputs: &mut Inputs<'_>) -> Result<(Vec<Template>, Pairs), String> {
        let (runtime, pinned) = (self.runtime()?, self.pinned()?);
        let env = inputs.pairs(Place::Env, &self.environment_variables);
        if let Some((name, _)) = env.iter().find(|(name, _)| !is_plain(name, "_", "_-.")) {
            return Err(format!("has {name:.60?} as the name of a variable"));
        }
        let start = [runtime.program].into_iter().chain(runtime.options.iter().copied());
        let mut line: Vec<Template> = start.map(Template::text).collect();
        if self.is_image() {
            // By name alone, so that no value shows in the list of processes.
            line.extend(env.iter().flat_map(|(name, _)| ["-e", name.as_str()].map(Template::text)));
        }
        let is_there_already = |words: &Vec<Template>| match &words[..] {
            [word] => word.literal().is_some_and(|word| runtime.options.contains(&word)),
            _ => false,
        };
        let own =
            arguments(&self.runtime_arguments, inputs).into_iter().filter(|words| !is_there_already(words));
        line.extend(self.with_package(own.flatten().collect(), &pinned));
        let rest = arguments(&self.package_arguments, inputs).concat();
        line.extend((runtime.program == "dnx" && !rest.is_empty()).then(|| Template::text("--")));
        line.extend(rest);
        Ok((line, env))
    }

    /// Adds the package to the runtime's arguments, unless the file has put it among them.
    fn with_package(&self, mut words: Vec<Template>, pinned: &str) -> Vec<Template> {
        let name = if self.is_image() { untagged(self.identifier()) } else { self.identifier() };
        let names_package = |word: &Template| {
            let rest = word.literal().and_then(|word| word.strip_prefix(name));
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['@', ':', '[', '=']))
        };
        let is_source = |word: &Template| PACKAGE_OPTIONS.contains(&(self.registry(), word.shown()));
        let before = |at: usize| words[..at].last().map_or("", Template::shown);
        // Neither an option nor the value of one.
        let is_operand = |at: &usize| !words[*at].shown().starts_with('-') && !before(*at).starts_with('-');
        let is_named = |at: &usize| names_package(&words[*at]) && before(*at) != "--name";
        let source = words.iter().position(is_source).map(|at| at + 1).filter(|at| *at < words.len());
        let Some(at) = source.or((0..words.len()).find(is_named)) else {
            // Some files list the package's arguments here. The runtime would install the first as a package.
            let at = (0..words.len()).find(is_operand).unwrap_or(words.len());
            words.insert(at, Template::text(pinned));
            return words;
        };
        let has_program = (at + 1..words.len()).any(|at| is_operand(&at));
        if words[at].literal() == Some(name) {
            words[at] = Template::text(pinned);
        }
        if source.is_some() && !has_program {
            words.push(Template::text(name.rsplit('/').next().unwrap_or(name)));
        }
        words
    }

    /// The identifier with its version. Neither can become an option, a path or a URL.
    fn pinned(&self) -> Result<String, String> {
        let (identifier, version) = (self.identifier(), self.version.as_str());
        let is_name = match self.registry() {
            "oci" => is_plain(identifier, "", "._-/:@"),
            "npm" if identifier.starts_with('@') => is_plain(identifier, "@", "._-/"),
            _ => is_plain(identifier, "", "._-[],"),
        };
        if !is_name {
            return Err("has an identifier that is not the name of a package".to_owned());
        }
        let has_version = !version.is_empty() && (!self.is_image() || untagged(identifier) == identifier);
        if has_version && !is_plain(version, "", "._-+!") {
            return Err(format!("has {version:.60?} as its version"));
        }
        let base = Url::parse(&self.registry_base_url).ok();
        let host = base.as_ref().map(|url| &url[url::Position::BeforeHost..url::Position::AfterPort]);
        let name = match host {
            Some(host) if self.is_image() => {
                let has_host =
                    identifier.split_once('/').is_some_and(|(first, _)| first.contains(['.', ':']));
                match has_host {
                    false if is_plain(host, "", ".-:") => format!("{host}/{identifier}"),
                    _ => identifier.to_owned(),
                }
            }
            // The public registry may have a stranger's package of the same name.
            Some(host) if !host.rsplit('.').nth(1).is_some_and(|site| site.starts_with(self.registry())) => {
                return Err(format!(
                    "comes from another registry, {host}; add its command yourself, after `--`"
                ));
            }
            _ => identifier.to_owned(),
        };
        let mark = if self.is_image() { ':' } else { '@' };
        Ok(if has_version { format!("{name}{mark}{version}") } else { name })
    }
}

/// The words of each argument that has a value.
fn arguments(listed: &[Input], inputs: &mut Inputs<'_>) -> Vec<Vec<Template>> {
    let mut all = Vec::new();
    for (index, input) in listed.iter().enumerate() {
        if input.kind != "named" && !(input.kind.is_empty() && input.name.starts_with('-')) {
            let name = [&input.value_hint, &input.name].into_iter().find(|name| !name.is_empty());
            let name = name.cloned().unwrap_or_else(|| format!("argument{}", index + 1));
            all.extend(inputs.values(&name, input).into_iter().map(|value| vec![value]));
            continue;
        }
        let dashes = if input.name.starts_with('-') { "" } else { "--" };
        let flag = Template::text(&format!("{dashes}{}", input.name));
        let is_switch = input.format == "boolean";
        // The schema cannot say that a flag takes no value. Authors then say nothing about one.
        let is_bare = [&input.description, &input.format, &input.value_hint].iter().all(|it| it.is_empty());
        let is_on = input.value.is_none()
            && input.default.is_none()
            && (is_switch && input.is_required || is_bare && !input.is_secret && input.choices.is_empty());
        let input = Input { is_required: input.is_required && !is_on, ..input.clone() };
        let values = inputs.values(&input.name, &input);
        all.extend((is_on && values.is_empty()).then(|| vec![flag.clone()]));
        all.extend(values.into_iter().map(|value| match value.literal() {
            Some("false") if is_switch => vec![],
            Some("true") if is_switch => vec![flag.clone()],
            Some("") => vec![flag.clone()],
            _ => vec![flag.clone(), value],
        }));
    }
    all
}

/// Whether `text` is letters and digits, with only these marks at its start and after it.
fn is_plain(text: &str, first: &str, later: &str) -> bool {
    let mut letters = text.chars();
    letters.next().is_some_and(|c| c.is_ascii_alphanumeric() || first.contains(c))
        && letters.all(|c| c.is_ascii_alphanumeric() || later.contains(c))
}

/// An image's name without its tag or digest. A colon before the last slash is that of a port.
fn untagged(image: &str) -> &str {
    let last = image.rfind('/').unwrap_or(0);
    image[last..].find([':', '@']).map_or(image, |at| &image[..last + at])
}
