//! `/approvals`, where people confirm their own agents' calls and approve those of others.

mod views;

use super::Answered;
use super::layout::unavailable;
use super::request::PageRequest;
use super::session::{self, Browser};
use crate::front::paths::below;
use crate::gateway::{APPROVALS, Choice, Desk};
use crate::wire::json::{Json, canonical};

pub fn serves(path: &str) -> bool {
    below(path, APPROVALS).is_some()
}

pub async fn respond(request: PageRequest) -> Answered {
    let browser = session::signed_in(&request).await?;
    match below(request.head.uri.path(), APPROVALS).unwrap_or_default() {
        "" => {
            let mut all =
                request.gateway().approvals().store().all(&browser.caller.id).await.map_err(unavailable)?;
            all.retain(|approval| Desk::may_see(approval, &browser.caller));
            Ok(views::list(&request, &browser, &all))
        }
        id => one(&request, &browser, id).await,
    }
}

async fn one(request: &PageRequest, browser: &Browser, id: &str) -> Answered {
    let (desk, person) = (request.gateway().approvals(), &*browser.caller);
    let approval = desk.store().by_id(id, &person.id).await.map_err(unavailable)?;
    let arguments = desk.store().arguments(id).await.map_err(unavailable)?;
    let found = approval.filter(|approval| Desk::may_see(approval, person)).zip(arguments);
    let Some((approval, arguments)) = found else { return Ok(views::gone(request, browser)) };
    let choice = match request.form.get("action") {
        Some("approve") => Choice::Agree,
        Some("deny") => Choice::Deny(request.form.get("reason").unwrap_or_default()),
        _ => {
            let shown = Json::parse(arguments.into()).ok().map(|arguments| canonical::text(arguments.root()));
            return Ok(views::one(request, browser, &approval, shown.as_deref()));
        }
    };
    let link = format!("{}{APPROVALS}/{id}", request.base_url());
    // A waiting call may use the decision at once, so there might be no page to redirect to.
    Ok(match desk.decide(&approval, person, choice, link).await.map_err(unavailable)? {
        Some(decided) => views::decided(request, browser, &decided),
        None => views::not_yours(request, browser),
    })
}
