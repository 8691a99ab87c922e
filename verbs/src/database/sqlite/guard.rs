//! What a playbook's own SQL may do.
//!
//! SQLite reports every table that a statement reaches, also through views, triggers and foreign keys,
//! and those must keep working. Its word on which view asked is no use, as `WITH` can take a view's name.
//! So a table is refused when the statement both reaches it and spells its name.

use rusqlite::hooks::{AuthAction, AuthContext};

use crate::database::operation::{Registered, STEPS_TABLE};
use crate::database::spelling::spells;

pub struct Guard {
    /// In lower case.
    sql: String,
    registered: Registered,
    /// Tables and views that exist and are not registered, whose names are in the statement.
    forbidden: Vec<String>,
    pub alters: bool,
    pub refusal: Option<String>,
}

impl Guard {
    pub fn new(sql: &str, registered: &Registered, existing: &[String]) -> Self {
        let sql = sql.to_ascii_lowercase();
        let built_in = ["sqlite_master", "sqlite_schema", "dbstat", STEPS_TABLE];
        let names = existing.iter().map(String::as_str).chain(built_in);
        let forbidden = names.filter(|name| !registered.has(name) && spells(&sql, name)).map(Into::into).collect();
        Self { sql, registered: registered.clone(), forbidden, alters: false, refusal: None }
    }

    /// SQLite reports no read of a column that only USING or NATURAL joins on, nor of a table that is copied
    /// whole. In such a statement, spelling the name is enough.
    pub fn check_unreported(&self) -> Result<(), String> {
        let has = |word| spells(&self.sql, word);
        let unreported = has("using") || has("natural") || has("into") && self.sql.contains('*');
        // Nor is a foreign key's parent reported, whose rows the key would pin.
        if unreported || self.registered.bounds.is_scoped() && has("references") {
            self.spells_none_forbidden()
        } else {
            Ok(())
        }
    }

    pub fn allows(&mut self, context: AuthContext) -> bool {
        self.alters |= matches!(context.action, AuthAction::AlterTable { .. });
        let verdict =
            context.accessor.map_or(Ok(()), |view| self.reach(view)).and_then(|()| self.judge(context.action));
        verdict.map_err(|refusal| self.refusal.get_or_insert(refusal)).is_ok()
    }

    fn judge(&self, action: AuthAction) -> Result<(), String> {
        use AuthAction::*;
        match action {
            Function { function_name: name @ ("load_extension" | "fts3_tokenizer") } => {
                Err(format!("`{name}` is not allowed"))
            }
            Select | Recursive | Function { .. } | Reindex { .. } => Ok(()),
            Analyze { table_name } if table_name == STEPS_TABLE => Ok(()),
            Read { table_name: "sqlite_master", .. } => self.reach("sqlite_master").and(self.reach("sqlite_schema")),
            Read { table_name, .. }
            | Insert { table_name }
            | Update { table_name, .. }
            | Delete { table_name }
            | Analyze { table_name }
            | AlterTable { table_name, .. }
            | CreateIndex { table_name, .. }
            | DropTable { table_name }
            | DropVtable { table_name, .. }
            | DropView { view_name: table_name } => self.reach(table_name),
            // These statements name the index or the trigger, and not its table.
            DropIndex { table_name, .. } | DropTrigger { table_name, .. } => self.registered.check(table_name),
            // SQLite makes tables of its own for AUTOINCREMENT and full-text search.
            CreateTable { table_name } if !spells(&self.sql, table_name) => Ok(()),
            CreateTable { table_name } => self.registered.check(table_name),
            // A builder's could name a table that is made later, or one that is later taken from its grant.
            CreateView { .. } | CreateTrigger { .. } | CreateVtable { .. } if self.registered.bounds.is_scoped() => {
                Err("a builder may not create views, triggers or virtual tables".into())
            }
            // Their bodies are not looked at until they run, when they are trusted.
            CreateView { view_name: table_name }
            | CreateTrigger { table_name, .. }
            | CreateVtable { table_name, .. } => {
                self.registered.check(table_name)?;
                self.spells_none_forbidden()
            }
            // Full-text search and ALTER TABLE use these themselves.
            Pragma { pragma_name: "data_version" | "quick_check", .. } if !self.sql.contains("pragma") => Ok(()),
            Pragma { .. } => Err("PRAGMA is not allowed".into()),
            Attach { .. } | Detach { .. } => Err("ATTACH is not allowed; name another database in `database`".into()),
            Transaction { .. } | Savepoint { .. } => {
                Err("transaction control is not allowed; each step is a transaction of its own".into())
            }
            _ => Err("temporary tables, views, indexes and triggers are not allowed".into()),
        }
    }

    fn spells_none_forbidden(&self) -> Result<(), String> {
        self.forbidden.first().map_or(Ok(()), |table| Err(self.registered.refusal(table)))
    }

    fn reach(&self, table: &str) -> Result<(), String> {
        let refused =
            self.forbidden.iter().map(String::as_str).chain([STEPS_TABLE]).any(|n| n.eq_ignore_ascii_case(table));
        if refused { Err(self.registered.refusal(table)) } else { Ok(()) }
    }
}
