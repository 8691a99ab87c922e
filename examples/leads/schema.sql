CREATE TABLE leads (
    id      INTEGER PRIMARY KEY,
    company TEXT NOT NULL,
    email   TEXT NOT NULL UNIQUE
);

INSERT INTO leads (company, email) VALUES
    ('Example Freight', 'sales@freight.example'),
    ('Example Bakery', 'orders@bakery.example');
