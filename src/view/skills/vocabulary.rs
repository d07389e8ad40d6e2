//! Words as numbers, and the few that mean the same in a skill and in a tool's name.

use std::hash::BuildHasher;
use std::sync::LazyLock;

use foldhash::HashMap;
use foldhash::fast::FixedState;

use crate::view::synonyms::{SYNONYMS, VERBS};
use crate::view::text::{self, Piece};

/// Tools are named in English, and a tenth of skills are written in other languages. Each row adds to its first word.
const TRANSLATIONS: [&str; 17] = [
    "delete 删除 削除 삭제 eliminar borrar supprimer löschen excluir удалить",
    "get 获取 读取 查看 取得 確認 조회 obtener leer lire récupérer lesen obter получить",
    "list 列出 列表 一覧 목록 listar lister auflisten",
    "search 搜索 查找 检索 検索 검색 buscar rechercher chercher suchen pesquisar найти поиск",
    "create 创建 新建 添加 保存 写入 作成 追加 생성 추가 저장 crear añadir guardar créer ajouter erstellen criar создать",
    "update 更新 修改 编辑 編集 変更 수정 업데 actualizar actualiza modifier aktualisieren atualizar обновить",
    "run 执行 运行 実行 실행 ejecutar exécuter ausführen executar выполнить",
    "navigate 打开 访问 导航 遷移 이동 접속 abrir navegar ouvrir naviguer öffnen открыть",
    "type 输入 填写 入力 입력 rellenar remplir ausfüllen preencher",
    "click 点击 リッ 클릭 clic cliquer klicken clicar",
    "screenshot 截图 截屏 ショ 크린 captura скриншот",
    "issue 工单 課題 이슈 incidencia",
    "documentation 文档 문서 documentación",
    "folder 目录 件夹 ォル 폴더 carpeta dossier ordner pasta",
    "database 据库",
    "website 网页 页面 网站 ペー 페이 página",
    "row 记录 registro",
];
// The bits of some rows of `SYNONYMS`.
const REMOVE: u32 = 1;
const GET: u32 = 1 << 1;
const LIST: u32 = 1 << 2;
const SEARCH: u32 = 1 << 3;
const CREATE: u32 = 1 << 4;
const CHANGE: u32 = 1 << 5;
const RUN: u32 = 1 << 6;
const NAVIGATE: u32 = 1 << 7;
const OPERATE: u32 = 0b111 << 8;
const QUERY: u32 = 1 << 20;
/// Servers go by these, but a skill that uses one seldom means a server.
const EVERYDAY: &str = "analyze api app basic browser chat cloud code community containers context data database \
    desktop dev docs documentation download everything file files filesystem git hub learn legacy local map maps markdown memory \
    new note notes official old page project remote resources session task tasks test text thinking time tool \
    tools upload validate web work";

/// The hash of a word or of its stem. A library holds millions of words, so their text is not kept.
pub type Term = u32;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Word {
    pub stem: Term,
    /// A bit for each row of [`SYNONYMS`] that has it.
    rows: u32,
}

impl Word {
    pub fn is_verb(self) -> bool {
        self.rows & ((1 << VERBS) - 1) != 0
    }

    pub fn removes(self) -> bool {
        self.rows & REMOVE != 0
    }

    pub fn reads(self) -> bool {
        self.rows & (GET | LIST | SEARCH) != 0
    }

    pub fn is_a_query(self) -> bool {
        self.rows & QUERY != 0
    }

    pub fn creates(self) -> bool {
        self.rows & CREATE != 0
    }

    pub fn changes(self) -> bool {
        self.rows & CHANGE != 0
    }

    pub fn runs(self) -> bool {
        self.rows & RUN != 0
    }

    /// Whether most jobs begin with a tool that does this: search, run or navigate.
    pub fn opens(self) -> bool {
        self.rows & (SEARCH | RUN | NAVIGATE) != 0
    }

    /// Whether it acts on a screen: type, click or capture.
    pub fn operates(self) -> bool {
        self.rows & OPERATE != 0
    }

    /// A term for each of its meanings, which its synonyms share.
    pub fn meanings(self) -> impl Iterator<Item = Term> {
        let rest = |rows: &u32| Some(rows & rows.wrapping_sub(1));
        std::iter::successors(Some(self.rows), rest).take_while(|rows| *rows != 0).map(u32::trailing_zeros)
    }

    /// The same, for the meanings that are things.
    pub fn things(self) -> impl Iterator<Item = Term> {
        self.meanings().filter(|row| *row >= VERBS)
    }

    pub fn is_like(self, other: Self) -> bool {
        self.stem == other.stem || self.rows & other.rows != 0
    }
}

pub fn hash(word: &str) -> Term {
    FixedState::default().hash_one(word) as Term
}

/// Whether a name, in small letters, is also a word that any skill may use.
pub fn is_everyday(name: &str) -> bool {
    EVERYDAY.split(' ').any(|other| other == name) || word(name).is_none_or(|word| word.is_verb())
}

/// Hands over the words of a text, less stop words. `GitHub` comes whole and then in parts.
pub fn scan(text: &str, mut each: impl FnMut(Word)) {
    text::scan(text, |piece, _| word(piece).into_iter().for_each(&mut each));
}

/// The same, less the harmful verbs that ask for nothing: "a clear summary", "recent changes", "who deleted it".
pub fn scan_prose(text: &str, mut each: impl FnMut(Word)) {
    const BEFORE_NOUNS: [&str; 11] =
        ["a", "an", "the", "any", "all", "no", "recent", "latest", "status", "is", "be"];
    let mut follows_a_determiner = false;
    text::scan(text, |piece, _| {
        let is_no_order = follows_a_determiner || piece.ends_with("ed");
        word(piece)
            .filter(|word| !(is_no_order && (word.removes() || word.changes())))
            .into_iter()
            .for_each(&mut each);
        follows_a_determiner = BEFORE_NOUNS.contains(&piece);
    });
}

/// The words of an identifier.
pub fn split(name: &str) -> Vec<Word> {
    let mut words = Vec::new();
    text::scan(name, |piece, kind| words.extend(word(piece).filter(|_| kind != Piece::Whole)));
    words
}

/// Takes a word in small letters.
pub fn word(piece: &str) -> Option<Word> {
    static ROWS: LazyLock<HashMap<String, u32>> = LazyLock::new(|| {
        let mut rows = HashMap::default();
        for (row, words) in SYNONYMS.iter().enumerate() {
            text::words(words).into_iter().for_each(|stem| *rows.entry(stem).or_default() |= 1 << row);
        }
        for words in TRANSLATIONS.map(text::words) {
            let row = rows.get(&words[0]).copied().unwrap_or_default();
            words.into_iter().for_each(|stem| *rows.entry(stem).or_default() |= row);
        }
        rows
    });
    let stem = text::cached_term(piece)?;
    Some(Word { stem: hash(&stem), rows: ROWS.get(&*stem).copied().unwrap_or_default() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_bit_stands_for_its_row() {
        let rows = [
            (REMOVE, "delete"),
            (GET, "get"),
            (LIST, "list"),
            (SEARCH, "search"),
            (CREATE, "create"),
            (CHANGE, "update"),
            (RUN, "run"),
            (NAVIGATE, "navigate"),
            (OPERATE, "click"),
            (QUERY, "sql"),
        ];
        for (bit, name) in rows {
            assert_ne!(word(name).unwrap().rows & bit, 0, "{name}");
        }
        assert!(word("stop").unwrap().is_verb() && !word("ticket").unwrap().is_verb());
    }
}
