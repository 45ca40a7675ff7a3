//! Resolves a call's options, its definition and the run's grants into what an attempt needs.

use std::sync::Arc;

use wfx_core::{Fault, Grant, Grants, Hash, Json, Missing, Options, ToolRequest};

use crate::backends::BackendKind;
use crate::backends::providers::is_model_name;
use crate::context::RunContext;
use crate::fault::fatal;
use crate::permissions::{AllowList, AppliesTo, Permissions, Restrictions, Rule, Subject, Tool};
use crate::project::{Definition, split_names};
use crate::schema::Schema;
use crate::step_preview;

pub enum CallKind {
    Agent(Arc<Definition>),
    /// An `agentType` that stands for the operator's fixed command.
    Route(String),
    Human,
    /// A call of `tool()`, with the operator's command if it names a route.
    Step(ToolRequest, Option<String>),
}

/// Everything about a call that is settled before an attempt starts.
pub struct CallSpec {
    pub kind: CallKind,
    pub permissions: Arc<Permissions>,
    pub schema: Option<Arc<Schema>>,
    /// Whether it gets a worktree.
    pub isolated: bool,
    pub is_simulated: bool,
    /// Whether an attempt could change anything outside the run.
    pub writes: bool,
    /// The grants and flags that must be added before the call can start.
    pub missing: Missing,
    /// The missing grants for the tools that its definition lists. The call starts anyway, since the agent may not need
    /// them.
    pub wanted: Grants,
    /// Why a step will be rejected.
    pub problem: Option<String>,
    /// What the user should know about names that have no effect.
    pub notices: Vec<String>,
}

impl CallSpec {
    /// The error is the message that the call rejects with.
    pub fn new(run: &RunContext, options: &Options) -> Result<Self, String> {
        let kind = kind_of(run, options)?;
        let backend_kind = run.backend_kind;
        let mut spec = Self {
            permissions: Arc::default(),
            schema: options.schema.as_ref().map(|schema| run.services.schemas.parse(schema)).transpose()?,
            isolated: is_isolated(run, options, &kind)?,
            is_simulated: backend_kind == BackendKind::Simulated,
            writes: !matches!(kind, CallKind::Human),
            missing: Missing::default(),
            wanted: Grants::new(),
            problem: None,
            notices: Vec::new(),
            kind,
        };
        match &spec.kind {
            CallKind::Agent(definition) => spec.apply_restrictions(run, options, &definition.clone())?,
            CallKind::Step(_, None) if options.is_merge() => {
                spec.permissions = permissions(run, Restrictions::default());
                if !spec.permissions.has(&Grant::Write) {
                    spec.missing = run.servers.missing([Grant::Write].into());
                }
            }
            CallKind::Step(request, None) => {
                spec.permissions = permissions(run, Restrictions::default());
                let preview = step_preview::preview(request, &spec.permissions, &run.servers);
                spec.missing = run.servers.missing(preview.lacking);
                spec.writes = preview.writes;
                spec.problem = preview.problem;
            }
            CallKind::Route(_) | CallKind::Human | CallKind::Step(..) => {}
        }
        spec.writes &= !spec.is_simulated;
        match spec.model(options) {
            Some(model) if !is_model_name(model) => Err(format!("'{model:.80}' cannot be the name of a model")),
            _ => Ok(spec),
        }
    }

    /// Applies all that an agent's call and definition say about tools.
    fn apply_restrictions(
        &mut self,
        run: &RunContext,
        options: &Options,
        definition: &Definition,
    ) -> Result<(), String> {
        let parse = |texts: &[String]| -> Result<Vec<Rule>, String> {
            let texts = texts.iter().flat_map(|text| split_names(text));
            texts.map(|text| Rule::parse(&text, run.project.base_paths())).collect()
        };
        let of_call = options.allowed_tools.as_deref().map(parse).transpose()?;
        let clamp = options.bash_command_clamp.as_deref().map(parse).transpose()?;
        if let Some(other) = clamp.iter().flatten().find(|rule| rule.subject != Subject::Tool(Tool::Bash)) {
            return Err(format!("`bashCommandClamp` takes rules such as `Bash(git diff:*)`, and not `{}`", other.text));
        }
        let servers = definition.mcp_servers.as_deref().map(|names| server_rules(run, names)).transpose()?;
        let mut of_definition = definition.tools.as_deref().map(parse).transpose()?;
        let lists = [&of_call, &of_definition].into_iter().flatten().flatten();
        self.notices.extend(lists.filter_map(|rule| notice_of(run, rule)).chain(definition.notices.clone()));
        if let Some(rules) = &mut of_definition {
            rules.extend(servers.iter().flatten().cloned());
            if definition.is_reader {
                rules.extend([Tool::Bash, Tool::Skill].map(|tool| Rule::whole(Subject::Tool(tool), tool.name())));
            }
        }
        definition.skills.iter().try_for_each(|name| run.project.skills().find(name).map(drop))?;

        let needed: Vec<_> = [&of_call, &clamp, &servers].into_iter().flatten().flatten().cloned().collect();
        let wanted = of_definition.clone().unwrap_or_default();
        let lists = [
            (AppliesTo::AllTools, of_call),
            (AppliesTo::AllTools, of_definition),
            (AppliesTo::Bash, clamp),
            (AppliesTo::Mcp, servers),
        ];
        let restrictions = Restrictions {
            allow_lists: lists
                .into_iter()
                .filter_map(|(applies_to, rules)| Some(AllowList { applies_to, rules: rules? }))
                .collect(),
            denials: [parse(&options.disallowed_tools)?, parse(&definition.disallowed_tools)?].concat(),
            read_only: definition.is_reader
                | is_read_only(&options.permission_mode)?
                | is_read_only(&definition.permission_mode)?,
        };
        self.permissions = permissions(run, restrictions);
        self.missing = run.servers.missing(self.missing_grants(run, &needed));
        self.wanted = self.missing_grants(run, &wanted);

        let permissions = &self.permissions;
        if run.backend_kind != BackendKind::Unconfined {
            let has_servers = !run.servers.usable(permissions).is_empty();
            self.writes = has_servers || permissions.usable.iter().any(|&tool| permissions.has_side_effects(tool));
        }
        if run.backend_kind.has_own_tools()
            && let Some(rule) = permissions.first_scoped_rule()
        {
            let advice = run.config.advice("choose another --agent");
            return Err(format!("wfx cannot enforce the rule `{}` on a command; {advice}", rule.text));
        }
        Ok(())
    }

    /// The grants that are lacking for all that these rules name.
    fn missing_grants(&self, run: &RunContext, rules: &[Rule]) -> Grants {
        let mut grants = self.permissions.missing_grants(rules);
        for server in rules.iter().filter_map(|rule| run.servers.server_of(&rule.text)) {
            if self.permissions.lists_server(server) && !run.servers.is_granted(server) {
                grants.insert(Grant::Mcp(server.clone()));
            }
        }
        grants
    }

    pub fn is_step(&self) -> bool {
        matches!(self.kind, CallKind::Step(..))
    }

    /// The schema that the answer must fit. Routes and steps give data of their own shape.
    pub fn answer_schema(&self) -> Option<&Arc<Schema>> {
        match self.kind {
            CallKind::Agent(_) | CallKind::Human => self.schema.as_ref(),
            CallKind::Route(_) | CallKind::Step(..) => None,
        }
    }

    /// Whether the agent has, or could be granted, any tool. One with none is offered no way to ask either.
    pub fn has_tools(&self) -> bool {
        Tool::all().any(|tool| self.permissions.lists(tool)) || self.permissions.may_list_servers()
    }

    pub fn definition(&self) -> Option<&Definition> {
        match &self.kind {
            CallKind::Agent(definition) => Some(definition),
            _ => None,
        }
    }

    /// The tier or model that the call or its definition names.
    pub fn model<'a>(&'a self, options: &'a Options) -> Option<&'a str> {
        let named = [options.model.as_deref(), self.definition().and_then(|definition| definition.model.as_deref())];
        let is_none = |model: &str| ["", "inherit", "default"].iter().any(|word| word.eq_ignore_ascii_case(model));
        named.into_iter().flatten().find(|model| !is_none(model))
    }

    pub fn effort<'a>(&'a self, options: &'a Options) -> Option<&'a str> {
        options.effort.as_deref().or(self.definition()?.effort.as_deref())
    }

    pub fn max_turns(&self) -> u32 {
        self.definition().and_then(|definition| definition.max_turns).unwrap_or(200)
    }

    pub fn out_of_turns(&self) -> Fault {
        fatal(format!("the agent gave no answer within {} turns (`maxTurns`)", self.max_turns()))
    }

    /// Recorded in journals: a change in how this is computed makes every old call unfit for reuse.
    pub fn context(&self) -> Hash {
        let shape = match &self.kind {
            CallKind::Agent(definition) if **definition != Definition::default() => Some(Json::of(definition)),
            CallKind::Route(command) | CallKind::Step(_, Some(command)) => Some(Json::of(command)),
            CallKind::Agent(_) | CallKind::Human | CallKind::Step(_, None) => None,
        };
        match (shape, self.is_simulated) {
            (None, false) => Hash::default(),
            both => Hash::of(Json::of(&both).as_str()),
        }
    }
}

fn kind_of(run: &RunContext, options: &Options) -> Result<CallKind, String> {
    let routes = &run.config.settings.routes;
    if let Some(request) = &options.tool {
        let is_built_in = options.is_merge() || Tool::all().any(|tool| tool.name() == request.name);
        let route = if is_built_in { None } else { routes.get(&request.name) };
        return Ok(CallKind::Step(request.clone(), route.cloned()));
    }
    let Some(name) = options.agent_type.as_deref() else { return Ok(CallKind::Agent(Arc::default())) };
    if let Some(rule) =
        run.project.denials.iter().find(|it| it.subject == Subject::AgentType && !it.is_whole() && it.covers(name))
    {
        return Err(format!("the rule `{}` forbids the agentType '{name}'", rule.text));
    }
    // The operator's routes come first, so that no file of the workspace can stand in for one.
    Ok(match routes.get(name) {
        Some(command) => CallKind::Route(command.clone()),
        None if name.eq_ignore_ascii_case("human") => CallKind::Human,
        None => CallKind::Agent(run.project.definitions().find(name)?),
    })
}

fn is_isolated(run: &RunContext, options: &Options, kind: &CallKind) -> Result<bool, String> {
    let of_definition = if let CallKind::Agent(definition) = kind { definition.isolation.as_deref() } else { None };
    match options.isolation.as_deref().or(of_definition) {
        None if options.worktree.is_none() => return Ok(false),
        None | Some("worktree") => {}
        Some(other) => return Err(format!("unknown isolation '{other}': the only one is 'worktree'")),
    }
    if run.backend_kind == BackendKind::Simulated {
        return Ok(false);
    }
    // git is not confined, and could find a repository around a tenant's folder.
    if run.config.is_tenant || run.project.protected.iter().any(|it| run.project.workspace.starts_with(it)) {
        return Err("worktrees are not available on a server, or inside a protected folder".into());
    }
    Ok(true)
}

fn permissions(run: &RunContext, restrictions: Restrictions) -> Arc<Permissions> {
    let reads_git = !run.config.is_tenant;
    Permissions::new(&run.config.grants, reads_git, restrictions, run.project.denials.clone()).into()
}

/// Claude Code's other modes only say whether a person is asked, and here the grants decide.
fn is_read_only(mode: &Option<String>) -> Result<bool, String> {
    match mode.as_deref() {
        Some("plan") => Ok(true),
        None | Some("default" | "manual" | "acceptEdits" | "auto" | "dontAsk" | "bypassPermissions") => Ok(false),
        Some(other) => {
            Err(format!("wfx cannot enforce the permissionMode '{other:.40}'; the one that restricts is 'plan'"))
        }
    }
}

fn server_rules(run: &RunContext, names: &[String]) -> Result<Vec<Rule>, String> {
    let rule = |name: &String| {
        let text = format!("mcp__{name}");
        match run.servers.server_of(&text) {
            Some(_) => Ok(Rule::whole(Subject::named(&text), &text)),
            None => {
                let advice = format!("define it under [mcp.{name}] in the settings, or pass --mcp-config FILE");
                Err(format!("its definition needs the MCP server `{name}`; {}", run.config.advice(advice)))
            }
        }
    };
    names.iter().map(rule).collect()
}

fn notice_of(run: &RunContext, rule: &Rule) -> Option<String> {
    let is_unknown = match &rule.subject {
        Subject::Unknown | Subject::AgentType => true,
        Subject::Mcp(_) => !run.servers.names().any(|server| rule.touches_server(server)),
        Subject::AnyTool | Subject::Tool(_) => false,
    };
    is_unknown.then(|| format!("wfx has no tool `{}`, so calls that list it go without", rule.text))
}
