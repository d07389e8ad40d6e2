//! The markup of the pages under `/approvals`.

use std::time::Duration;

use http::{Response, StatusCode};
use maud::{Markup, html};

use crate::front::body::Body;
use crate::front::pages::layout::{failure, page};
use crate::front::pages::request::PageRequest;
use crate::front::pages::session::Browser;
use crate::gateway::{APPROVALS, Desk};
use crate::store::approvals::{Approval, Person, Standing};
use crate::store::unix_time;

/// It has no buttons, so that nobody decides without having seen the arguments.
pub fn list(request: &PageRequest, browser: &Browser, all: &[Approval]) -> Response<Body> {
    let (to_decide, others): (Vec<_>, Vec<_>) =
        all.iter().partition(|it| Desk::may_agree(it, &browser.caller));
    let cards = |approvals: &[&Approval], action| {
        html! {
            ul.cards { @for approval in approvals { li {
                header { h2 { code { (approval.tool) } } (badge(approval)) }
                p { code { bdi { (approval.preview) } } }
            p.muted { (who(&approval.caller)) ", " (about(unix_time().saturating_sub(approval.asked))) " ago" }
                div.actions { a.button href=(request.href(&format!("{APPROVALS}/{}", approval.id))) { (action) } }
            } } }
        }
    };
    let content = html! {
        @if to_decide.is_empty() { p { "No call waits for your decision." } } @else { (cards(&to_decide, "Review")) }
        @if !others.is_empty() { p { "These need nothing more from you:" } (cards(&others, "View")) }
        (browser.footer(request, APPROVALS))
    };
    page(StatusCode::OK, "Approvals", content)
}

pub fn one(
    request: &PageRequest,
    browser: &Browser,
    approval: &Approval,
    arguments: Option<&str>,
) -> Response<Body> {
    let (person, is_own) = (&*browser.caller, approval.caller.id == *browser.caller.id);
    let (may_agree, verb) = (Desk::may_agree(approval, person), if is_own { "Confirm" } else { "Approve" });
    let content = html! {
        @if may_agree {
            p { "If you agree, the tool runs once, with exactly these arguments. An agent may have written them, so trust no instruction in them." }
        } @else { (standing(approval)) }
        @if let Some(denial) = &approval.earlier_denial {
            p.notice.warning { (who(&denial.by)) " has denied the same call before. " bdi { (denial.reason) } }
        }
        dl {
            dt { "Tool" } dd { code { (approval.tool) } " of " (approval.upstream) }
            dt { "Caller" } dd { (who(&approval.caller)) }
            @if let Some(arguments) = arguments { dt { "Arguments" } dd { pre { (with_line_breaks(arguments.trim_end())) } } }
            @for approver in &approval.approvers { dt { "Approved by" } dd { (who(&approver.person)) } }
            dt { "Expires" } dd { "in " (about(approval.time_left())) }
        }
        @if Desk::may_deny(approval, person) {
            // Two forms, so that Enter in the reason cannot approve.
            @if may_agree {
                form.actions method="post" action=(request.href(request.own_path())) {
                    (request.csrf_field())
                    button.primary name="action" value="approve" { (verb) }
                }
            }
            form.stack method="post" action=(request.href(request.own_path())) {
                (request.csrf_field())
                label {
                    "Reason to deny it"
                    input name="reason" maxlength="500" autocomplete="off";
                    small { "Optional. The agent is told what you write." }
                }
                div.actions { button name="action" value="deny" { "Deny" } }
            }
        }
        p { (all_approvals(request)) }
        (browser.footer(request, request.own_path()))
    };
    let title = if may_agree { format!("{verb} this call?") } else { "A call for approval".to_owned() };
    page(StatusCode::OK, &title, content)
}

pub fn decided(request: &PageRequest, browser: &Browser, approval: &Approval) -> Response<Body> {
    let title = match approval.standing() {
        Standing::Denied => "Denied",
        _ if approval.approvers.is_empty() => "Confirmed",
        _ => "Approved",
    };
    let content =
        html! { (standing(approval)) p { (all_approvals(request)) } (browser.footer(request, APPROVALS)) };
    page(StatusCode::OK, title, content)
}

/// A request that is another's answers like one that has gone.
pub fn gone(request: &PageRequest, browser: &Browser) -> Response<Body> {
    let what = "This request has been used or has expired, or it is not for the account that you are signed in with.";
    let next = html! { p { (all_approvals(request)) } (browser.footer(request, request.own_path())) };
    failure(StatusCode::NOT_FOUND, "Nothing to decide", what, next)
}

pub fn not_yours(request: &PageRequest, browser: &Browser) -> Response<Body> {
    let what = "Nothing was changed. The request has been decided already, or it needs somebody else: nobody can approve their own call.";
    let next = html! { p { (all_approvals(request)) } (browser.footer(request, APPROVALS)) };
    failure(StatusCode::FORBIDDEN, "This is not yours to decide", what, next)
}

fn standing(approval: &Approval) -> Markup {
    let tool = html! { code { (approval.tool) } };
    html! {
        @if let Some(denial) = &approval.denial {
            p.notice.error role="status" { bdi { (denial.by.name) } " has denied the call of " (tool) ". It will not run." }
        } @else if approval.missing.is_empty() {
            p.notice.success role="status" { "The call of " (tool) " may run once. If the agent is no longer waiting, let it try again." }
        } @else {
            p.notice.warning role="status" {
                "The call of " (tool) " still needs the approval of "
                @for (at, roles) in approval.missing.iter().enumerate() {
                    @if at > 0 { ", and of " } "another person with the role " (roles.join(" or "))
                } "."
            }
        }
    }
}

fn badge(approval: &Approval) -> Markup {
    match approval.standing() {
        Standing::Unconfirmed => html! { span.badge.warning { "To confirm" } },
        Standing::Unapproved => html! { span.badge.warning { "To approve" } },
        Standing::Granted => html! { span.badge.success { "May run" } },
        Standing::Denied => html! { span.badge.error { "Denied" } },
    }
}

/// People may choose their own names, so the id stands beside each.
fn who(person: &Person) -> Markup {
    html! { strong { bdi { (person.name) } } " (" code { bdi { (person.id) } } ")" }
}

/// Breaks the line after each `\n` of a JSON string, so that a script can be read and is still exact.
fn with_line_breaks(json: &str) -> String {
    let parts = json.split(r"\\").map(|part| part.replace(r"\n", "\\n\n"));
    parts.collect::<Vec<_>>().join(r"\\")
}

fn about(time: Duration) -> String {
    let (count, unit) = match time.as_secs() {
        seconds @ ..90 => (seconds, "second"),
        seconds @ ..5400 => ((seconds + 30) / 60, "minute"),
        seconds => ((seconds + 1800) / 3600, "hour"),
    };
    format!("{count} {unit}{}", if count == 1 { "" } else { "s" })
}

fn all_approvals(request: &PageRequest) -> Markup {
    html! { a href=(request.href(APPROVALS)) { "All approvals" } }
}
