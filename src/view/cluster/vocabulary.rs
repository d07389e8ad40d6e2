//! The little English that the split knows. Any change here can rename groups, and so change URLs.

/// Actions that any kind of thing can take.
pub(super) const VERBS: &str = "add analyze append apply archive cancel check clear close copy count create \
    delete describe destroy disable download edit enable execute export fetch find generate get import insert \
    inspect install list load lookup make manage modify move open patch put query read remove rename \
    replace reset restart restore retrieve return run save search send set show start stop submit take \
    uninstall update upload upsert use validate view write";

/// Words that qualify any subject.
pub(super) const FILLERS: &str = "available batch bulk current details existing given info information many \
    multiple new one single specific specified tool using";

/// Words that end the part of a sentence which says what a tool acts on.
pub(super) const QUALIFIERS: &str = "optional optionally";

/// Verbs, adjectives and vague nouns that tell tools apart, but that nobody would call a group.
pub(super) const POOR_NAMES: &str = "abort accept across activate active adjust advanced approve ask assign authorize back \
    call capture clean compare configure confirm convert custom deactivate default del discover dismiss down drag drop \
    duplicate emulate evaluate fill force fork full general give global go handle hide hover id ids initial \
    join kill last latest launch leave live long mark mcp merge mute name names navigate next now off optional pause \
    perform play poll press previous public publish raw recent refresh register reject reload reorder rerun \
    resize resolve resume retry scroll select simulate skip submit suggest switch terminate toggle top trigger \
    uid unsafe up visible wait";

/// The few verbs that people do name a group after.
pub(super) const NAMING_VERBS: &str = "download export import query search upload";

/// Subjects that go together on any server, under the name for a group that mixes them.
pub(super) const THEMES: &[(&str, &str)] = &[
    ("access", "role permission privilege acl grant revoke ban admin invite"),
    ("auth", "auth authenticate token login logout credential password oauth"),
    ("backups", "backup dump recover"),
    ("billing", "billing invoice cost price payment refund charge"),
    ("branches", "branch commit checkout rebase"),
    ("calendar", "calendar meeting"),
    ("cells", "row column cell"),
    ("database", "database db sql table schema migration"),
    ("debugging", "debug debugger breakpoint stack"),
    ("docs", "doc documentation help guide instruction onboarding"),
    ("files", "file directory folder dir"),
    ("formatting", "format style font color theme"),
    ("health", "health ping stats statistics usage uptime diagnostics"),
    ("input", "mouse click hover drag press tap swipe scroll fill select keyboard gesture dialog"),
    ("labels", "label category"),
    ("layout", "align position rotate layout"),
    ("media", "image photo video audio media picture voice gif attachment"),
    ("messages", "message reply reaction thread"),
    ("monitoring", "log metric trace"),
    ("network", "network proxy http"),
    ("playback", "play skip playback volume seek"),
    ("processes", "process terminal shell command kill exec"),
    ("releases", "release deploy rollback"),
    ("repositories", "repository repo fork"),
    ("screenshots", "snapshot screenshot screencast"),
    ("scripts", "script evaluate eval javascript"),
    ("settings", "config configuration settings preference pref"),
    ("storage", "cookie storage localstorage sessionstorage"),
    ("subscriptions", "subscribe publish subscription"),
    ("users", "user member team org organization account profile people participant whoami"),
    ("windows", "tab window viewport resize"),
];

/// Each job takes a tool for each of its steps, though their names and descriptions share little.
pub(super) const JOBS: &[(&str, &str)] = &[
    ("browsing", "navigate click snapshot screenshot type fill wait"),
    ("commits", "commit add status diff reset"),
];
