-- Runs once, on an empty volume. The service gets a role with no special rights.
\set password `cat /secrets/postgres/nearfar_password`
CREATE ROLE nearfar LOGIN PASSWORD :'password';
CREATE DATABASE nearfar OWNER nearfar;
