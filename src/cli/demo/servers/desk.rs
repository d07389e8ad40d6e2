//! Notes and tasks, kept in memory and shared by all callers.

use std::collections::BTreeMap;
use std::sync::Arc;

use parking_lot::Mutex;
use serde::Serialize;
use serde_json::json;

use super::tool::Effect::{Adds, Destroys};
use super::tool::Kind::{self, Choice, Day, Text};
use super::tool::{Call, Outcome, Tool};
use super::{Prompt, Resource, Server};

/// For notes, and again for tasks.
const MAX_ITEMS: usize = 500;
const ID: Kind = Kind::Integer(1, i32::MAX as i64);
const TITLE: Kind = Text(200);
const BODY: Kind = Text(20_000);

pub(super) fn server() -> Server {
    let desk = Arc::new(Mutex::new(Desk::with_samples()));
    let tool = |name, run: fn(&mut Desk, &Call<'_>) -> Outcome| {
        let desk = desk.clone();
        Tool::new(name, move |call| run(&mut desk.lock(), call))
    };
    let tools =
        vec![
            tool("create_note", Desk::create_note)
                .about("Save a new note.")
                .effect(Adds)
                .needs("title", TITLE, "Its title")
                .takes("body", BODY, "Its text"),
            tool("get_note", |desk, call| Ok(json!(desk.notes.get(call)?)))
                .about("Read a note in full.")
                .needs("id", ID, "The note's id"),
            tool("list_notes", Desk::search_notes).about("List the id and title of every note."),
            tool("search_notes", Desk::search_notes)
                .about("List the notes that hold every word of a query, ignoring case.")
                .needs("query", TITLE, "Words to look for in titles and text"),
            tool("update_note", Desk::update_note)
                .about("Overwrite a note's title, its text, or both.")
                .effect(Destroys)
                .needs("id", ID, "The note's id")
                .takes("title", TITLE, "Its new title")
                .takes("body", BODY, "Its new text"),
            tool("delete_note", |desk, call| desk.notes.delete(call))
                .about("Delete a note for good.")
                .effect(Destroys)
                .needs("id", ID, "The note's id"),
            tool("create_task", Desk::create_task)
                .about("Add a task to the to-do list.")
                .effect(Adds)
                .needs("title", TITLE, "What is to be done")
                .takes("due", Day, "When it is due, as YYYY-MM-DD"),
            tool("list_tasks", Desk::list_tasks).about("List tasks, soonest due first.").takes(
                "status",
                Choice(&["open", "done", "all"]),
                "Which tasks to list; open by default",
            ),
            tool("complete_task", Desk::complete_task)
                .about("Mark a task as done. It stays in the list of done tasks.")
                .effect(Adds)
                .needs("id", ID, "The task's id"),
            tool("reschedule_task", Desk::reschedule_task)
                .about("Replace a task's due date.")
                .effect(Destroys)
                .needs("id", ID, "The task's id")
                .needs("due", Day, "The new date, as YYYY-MM-DD"),
            tool("delete_task", |desk, call| desk.tasks.delete(call))
                .about("Delete a task for good.")
                .effect(Destroys)
                .needs("id", ID, "The task's id"),
        ];
    let plan = Prompt {
        name: "plan",
        description: "Turn a goal into tasks",
        argument: "goal",
        text: "Break this goal into at most seven tasks. Show them to me, and add the ones that I accept.",
    };
    let agenda = Resource {
        uri: "desk://agenda",
        name: "agenda",
        description: "The open tasks, soonest due first",
        read: Box::new(move || desk.lock().agenda()),
    };
    let instructions = "Notes and tasks, shared by all callers and lost when the demo stops.";
    Server { prompts: vec![plan], resources: vec![agenda], ..Server::new("desk", instructions, tools) }
}

struct Desk {
    notes: Shelf<Note>,
    tasks: Shelf<Task>,
}

#[derive(Serialize)]
struct Note {
    id: i64,
    title: String,
    body: String,
}

#[derive(Serialize)]
struct Task {
    id: i64,
    title: String,
    due: Option<String>,
    done: bool,
}

impl Desk {
    fn with_samples() -> Self {
        let body = "Run the tests, update the changelog, tag the release, and then announce the release.";
        let note = Note { id: 1, title: "Sample: release checklist".to_owned(), body: body.to_owned() };
        let task = Task { id: 1, title: "Sample: update the changelog".to_owned(), due: None, done: false };
        Self { notes: Shelf::new("note", note), tasks: Shelf::new("task", task) }
    }

    fn create_note(&mut self, call: &Call<'_>) -> Outcome {
        let title = title(call)?;
        self.notes.add(|id| Note { id, title, body: call.text("body").to_owned() })
    }

    fn search_notes(&mut self, call: &Call<'_>) -> Outcome {
        let query = call.text("query").to_lowercase();
        let found = self.notes.items.values().filter(|note| {
            let text = format!("{} {}", note.title, note.body).to_lowercase();
            query.split_whitespace().all(|word| text.contains(word))
        });
        let notes = Vec::from_iter(found.map(|note| json!({ "id": note.id, "title": note.title })));
        Ok(json!({ "notes": notes }))
    }

    fn update_note(&mut self, call: &Call<'_>) -> Outcome {
        let note = self.notes.get(call)?;
        if call.has("title") {
            note.title = title(call)?;
        }
        if call.has("body") {
            note.body = call.text("body").to_owned();
        }
        Ok(json!(note))
    }

    fn create_task(&mut self, call: &Call<'_>) -> Outcome {
        let title = title(call)?;
        self.tasks.add(|id| Task { id, title, due: due(call), done: false })
    }

    fn list_tasks(&mut self, call: &Call<'_>) -> Outcome {
        Ok(json!({ "tasks": self.tasks_by_date(call.text("status")) }))
    }

    fn complete_task(&mut self, call: &Call<'_>) -> Outcome {
        let task = self.tasks.get(call)?;
        task.done = true;
        Ok(json!(task))
    }

    fn reschedule_task(&mut self, call: &Call<'_>) -> Outcome {
        let task = self.tasks.get(call)?;
        task.due = due(call);
        Ok(json!(task))
    }

    fn tasks_by_date(&self, status: &str) -> Vec<&Task> {
        let is_wanted = |task: &&Task| status == "all" || task.done == (status == "done");
        let mut tasks = Vec::from_iter(self.tasks.items.values().filter(is_wanted));
        tasks.sort_by_key(|task| (task.due.is_none(), &task.due));
        tasks
    }

    fn agenda(&self) -> String {
        let line = |task: &Task| format!("- {} ({})\n", task.title, task.due.as_deref().unwrap_or("no date"));
        format!("# Open tasks\n\n{}", String::from_iter(self.tasks_by_date("open").into_iter().map(line)))
    }
}

fn title(call: &Call<'_>) -> Result<String, String> {
    match Vec::from_iter(call.text("title").split_whitespace()).join(" ") {
        title if title.is_empty() => Err("`title` must not be empty.".to_owned()),
        title => Ok(title),
    }
}

fn due(call: &Call<'_>) -> Option<String> {
    call.has("due").then(|| call.day("due").to_string())
}

/// Items by id. An id is never used twice.
struct Shelf<T> {
    noun: &'static str,
    items: BTreeMap<i64, T>,
    last_id: i64,
}

impl<T: Serialize> Shelf<T> {
    fn new(noun: &'static str, first: T) -> Self {
        Self { noun, items: BTreeMap::from([(1, first)]), last_id: 1 }
    }

    fn add(&mut self, make: impl FnOnce(i64) -> T) -> Outcome {
        if self.items.len() >= MAX_ITEMS {
            return Err(format!("The desk holds at most {MAX_ITEMS} {}s. Delete one first.", self.noun));
        }
        self.last_id += 1;
        Ok(json!(self.items.entry(self.last_id).or_insert(make(self.last_id))))
    }

    fn get(&mut self, call: &Call<'_>) -> Result<&mut T, String> {
        let (id, noun) = (call.integer("id"), self.noun);
        self.items
            .get_mut(&id)
            .ok_or_else(|| format!("There is no {noun} {id}. List the {noun}s to see their ids."))
    }

    fn delete(&mut self, call: &Call<'_>) -> Outcome {
        self.get(call)?;
        Ok(json!({ "deleted": self.items.remove(&call.integer("id")) }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_note_can_be_found_changed_and_deleted() {
        let desk = server();
        let call = |tool, arguments| desk.call(tool, arguments).unwrap();
        let id = call("create_note", json!({ "title": "Soup", "body": "leeks" }))["id"].clone();
        call("update_note", json!({ "id": id, "body": "Onions" }));
        let found = call("search_notes", json!({ "query": "onions SOUP" }));
        assert_eq!(found["notes"], json!([{ "id": id, "title": "Soup" }]));
        assert_eq!(call("get_note", json!({ "id": id }))["body"], "Onions");
        call("delete_note", json!({ "id": id }));
        assert!(desk.call("get_note", json!({ "id": id })).unwrap_err().starts_with("There is no note 2."));
        assert_eq!(call("list_notes", json!({}))["notes"].as_array().unwrap().len(), 1);
    }

    #[test]
    fn tasks_are_listed_by_status_and_date() {
        let desk = server();
        let call = |tool, arguments| desk.call(tool, arguments).unwrap();
        call("create_task", json!({ "title": "Paint", "due": "2027-03-01" }));
        call("create_task", json!({ "title": "Sand", "due": "2027-04-01" }));
        call("reschedule_task", json!({ "id": 3, "due": "2027-02-01" }));
        call("complete_task", json!({ "id": 1 }));
        assert_eq!((desk.resources[0].read)(), "# Open tasks\n\n- Sand (2027-02-01)\n- Paint (2027-03-01)\n");
        assert_eq!(call("list_tasks", json!({ "status": "done" }))["tasks"][0]["id"], 1);
    }

    #[test]
    fn a_full_desk_refuses_until_there_is_room() {
        let desk = server();
        let add = || desk.call("create_task", json!({ "title": "Again" }));
        assert_eq!((0..MAX_ITEMS).filter(|_| add().is_ok()).count(), MAX_ITEMS - 1);
        desk.call("delete_task", json!({ "id": 1 })).unwrap();
        assert_eq!(add().unwrap()["id"], MAX_ITEMS + 1);
    }
}
