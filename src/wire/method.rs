//! The methods that the gateway tells apart. They are also its metric labels, so the set is closed.

macro_rules! methods {
    ($($variant:ident = $name:literal,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Method {
            $($variant,)*
            Other,
        }

        impl Method {
            pub const COUNT: usize = Self::Other as usize + 1;
            pub const ALL: [Self; Self::COUNT] = [$(Self::$variant,)* Self::Other];

            pub fn parse(name: impl AsRef<[u8]>) -> Self {
                match name.as_ref() {
                    $(name if name == $name.as_bytes() => Self::$variant,)*
                    _ => Self::Other,
                }
            }

            pub const fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                    Self::Other => "other",
                }
            }
        }
    };
}

methods! {
    CallTool = "tools/call",
    ListTools = "tools/list",
    GetPrompt = "prompts/get",
    ListPrompts = "prompts/list",
    ReadResource = "resources/read",
    ListResources = "resources/list",
    ListTemplates = "resources/templates/list",
    Subscribe = "resources/subscribe",
    Unsubscribe = "resources/unsubscribe",
    Complete = "completion/complete",
    Discover = "server/discover",
    Listen = "subscriptions/listen",
    Initialize = "initialize",
    Ping = "ping",
    SetLevel = "logging/setLevel",
    GetTask = "tasks/get",
    TaskResult = "tasks/result",
    UpdateTask = "tasks/update",
    CancelTask = "tasks/cancel",
    ListSkills = "skills/list",
    GetSkill = "skills/get",
    ReadDirectory = "resources/directory/read",
    Elicit = "elicitation/create",
    Sample = "sampling/createMessage",
    ListRoots = "roots/list",
    Initialized = "notifications/initialized",
    Cancelled = "notifications/cancelled",
    Progress = "notifications/progress",
    Log = "notifications/message",
    ToolsChanged = "notifications/tools/list_changed",
    PromptsChanged = "notifications/prompts/list_changed",
    ResourcesChanged = "notifications/resources/list_changed",
    ResourceUpdated = "notifications/resources/updated",
    RootsChanged = "notifications/roots/list_changed",
    Acknowledged = "notifications/subscriptions/acknowledged",
    TaskChanged = "notifications/tasks",
    TaskStatus = "notifications/tasks/status",
}

impl Method {
    /// The parameter that names what the request is about, which `Mcp-Name` repeats.
    pub fn subject_key(self) -> Option<&'static str> {
        match self {
            Self::CallTool | Self::GetPrompt => Some("name"),
            Self::ReadResource => Some("uri"),
            Self::GetTask | Self::TaskResult | Self::UpdateTask | Self::CancelTask => Some("taskId"),
            _ => None,
        }
    }

    /// Whether the method exists in the modern era, or else in the legacy one.
    pub fn exists_in(self, modern: bool) -> bool {
        match self {
            Self::Discover | Self::Listen | Self::UpdateTask => modern,
            Self::Initialize | Self::Ping | Self::SetLevel | Self::TaskResult => !modern,
            Self::Subscribe | Self::Unsubscribe => !modern,
            _ => true,
        }
    }
}
